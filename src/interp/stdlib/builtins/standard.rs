//! The functions that Rhai's own packages serve. They are declared for help and lints.

prototypes! { Rhai, pub ALL;
    /// Removes every `part`, in place.
    writes "string.remove(part)";
    /// Its bytes in UTF-8.
    reads "string.to_blob()";
    /// The integer that the text spells in this base.
    reads "parse_int(text, radix)";
    /// The text before and from this position, as an array of two.
    reads "string.split(index)";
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
    /// Whether no number lies in the range.
    property "range.is_empty()";
    /// Whether it was written with `..=`.
    property "range.is_inclusive()";
    /// Whether it was written with `..`.
    property "range.is_exclusive()";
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
