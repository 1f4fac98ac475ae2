//! The functions that Rhai's own packages serve. They are declared for help and lints.

prototypes! { Rhai, pub ALL;
    /// Strips the white space from both ends.
    updates "string.trim()";
    /// A copy in upper case.
    reads "string.to_upper()";
    /// A copy in lower case.
    reads "string.to_lower()";
    /// Turns it into upper case.
    updates "string.make_upper()";
    /// Turns it into lower case.
    updates "string.make_lower()";
    /// The position at which `part` is first found, or -1.
    reads "string.index_of(part, start?)";
    /// Replaces the character there.
    updates "string.set(index, character)";
    /// Removes every `part`, in place.
    writes "string.remove(part)";
    /// Keeps the first `len` characters.
    updates "string.truncate(len)";
    /// Removes all characters.
    updates "string.clear()";
    /// Its bytes in UTF-8.
    reads "string.to_blob()";
    /// The integer that the text spells. Other text is an error.
    reads "parse_int(text, radix?)";
    /// The float that the text spells. Other text is an error.
    reads "parse_float(text)";
    /// A float without its fraction, or a character's code, as an integer.
    reads "to_int(x)";
    /// -1, 0 or 1.
    reads "sign(x)";
    /// Whether the number is zero.
    property "is_zero(x)";
    /// Whether the integer is odd.
    property "is_odd(n)";
    /// Whether the integer is even.
    property "is_even(n)";
    /// The number pi.
    reads "PI()";
    /// Euler's number.
    reads "E()";
    /// An integer in hexadecimal.
    reads "to_hex(n)";
    /// An integer in octal.
    reads "to_octal(n)";
    /// An integer in binary.
    reads "to_binary(n)";
    /// Whether this bit is set.
    reads "i64.get_bit(index)";
    /// Sets or clears a bit, in place.
    writes "i64.set_bit(index, on)";
    /// Some of the bits, as an integer.
    reads "i64.get_bits(start, count) | i64.get_bits(range)";
    /// Replaces some of the bits, in place.
    writes "i64.set_bits(start, count, bits) | i64.set_bits(range, bits)";
    /// Where the range starts.
    property "range.start()";
    /// Where the range ends.
    property "range.end()";
    /// Whether the number lies in the range.
    reads "range.contains(n)";
    /// Whether no number lies in the range.
    property "range.is_empty()";
    /// Whether it was written with `..=`.
    property "range.is_inclusive()";
    /// Whether it was written with `..`.
    property "range.is_exclusive()";
    /// Adds a byte at the end.
    updates "blob.push(byte)";
    /// Adds a blob or a string at the end.
    updates "blob.append(more)";
    /// Reads a little-endian or big-endian integer.
    reads "blob.parse_le_int(start, count) | blob.parse_be_int(start, count)";
    /// Reads a little-endian or big-endian float.
    reads "blob.parse_le_float(start, count) | blob.parse_be_float(start, count)";
    /// Writes a little-endian or big-endian number, in place.
    writes "blob.write_le(start, count, number) | blob.write_be(start, count, number)";
    /// Writes text over some of the bytes, in place.
    writes "blob.write_utf8(start, count, text) | blob.write_ascii(start, count, text)";
}
