//! Declares the functions that only the machine can implement: calling, printing and reflection.

#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    Call,
    Curry,
    Pointer,
    IsDefined,
    Metadata,
    Exit,
    Print,
    Debug,
    // Only the prelude can call the rest.
    Arity,
    CallOn,
    IsScript,
    DoubtTest,
    DoubtComparator,
    Project,
    GroupByPart,
    SortByPart,
    WithProperty,
}

prototypes! { Rhai, pub SPECIALS: Special;
    /// Calls a closure or a function pointer.
    reads "Fn.call(arguments...)" => Special::Call;
    /// The same function, with its first arguments filled in.
    reads "Fn.curry(arguments...)" => Special::Curry;
    /// A pointer to the function of this name.
    reads "Fn(name)" => Special::Pointer;
    /// Whether a `fn` of this name and number of parameters is defined.
    reads "is_def_fn(name, count) | is_def_fn(this_type, name, count)" => Special::IsDefined;
    /// A map about each `fn` that is defined.
    reads "get_fn_metadata_list(name?, count?)" => Special::Metadata;
    /// Ends the script, with this value.
    reads "exit(value?)" => Special::Exit;
    /// Writes a line of output.
    reads "print(value?)" => Special::Print;
    /// Writes a line of output, with strings in quotes.
    reads "debug(value?)" => Special::Debug;

    /// How many arguments to give a callback.
    private "arity(f, low, high)" => Special::Arity;
    /// `item.call(f)`, also where the item is a function.
    private "call_on(item, f, arguments...)" => Special::CallOn;
    /// Whether a script has defined the function.
    private "is_script(f)" => Special::IsScript;
    /// Warns of a test that gave no boolean.
    private "doubt_test(verdict)" => Special::DoubtTest;
    /// Warns of a comparator whose answer cannot order.
    private "doubt_comparator(verdict)" => Special::DoubtComparator;
    /// What a closure gives for each item, or `()` unless it only reads a part of the item.
    private "project(items, f)" => Special::Project;
    /// The items under their keys, or `()` unless the closure only reads a part of each.
    private "group_by_part(items, f)" => Special::GroupByPart;
    /// The items in the order of a comparator, or `()` unless that only compares one part of each.
    private "sort_by_part(items, f)" => Special::SortByPart;
    /// A copy of a record, with one property replaced.
    private "with_property(record, name, value)" => Special::WithProperty;
}
