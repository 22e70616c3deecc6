//! Functions and atoms, written as their own language prints them.

use std::borrow::Cow;
use std::fmt::Write;

const ERLANG_RESERVED_WORDS: [&str; 29] = [
    "after", "and", "andalso", "band", "begin", "bnot", "bor", "bsl", "bsr", "bxor", "case",
    "catch", "cond", "div", "else", "end", "fun", "if", "let", "maybe", "not", "of", "or",
    "orelse", "receive", "rem", "try", "when", "xor",
];

const ELIXIR_OPERATORS: [&str; 44] = [
    "!", "!=", "!==", "&", "&&", "&&&", "*", "**", "+", "++", "+++", "-", "--", "---", ".", "..",
    "/", "<", "<-", "<<<", "<<~", "<=", "<>", "<~", "<~>", "=", "==", "===", "=~", ">", ">=",
    ">>>", "@", "\\\\", "^", "|", "|>", "||", "|||", "~>", "~>>", "::", "^^^", "~~~",
];

/// `lists:map/2`, `Enum.map/2`, `anonymous fn/2 in Shop.Cart.total/1` or `gleam/list.map`.
pub fn function(module: &str, name: &str, arity: u8, file: Option<&str>) -> String {
    // The Gleam compiler's own start-up module, `shop@@main`, is plain Erlang.
    let is_nested = module.contains('@') && !module.contains("@@");
    if file.map_or(is_nested, |file| file.ends_with(".gleam") || is_nested) {
        return gleam_function(module, name);
    }
    if let Some(body) = elixir_body(module, name, arity) {
        return body;
    }
    let Some(alias) = module.strip_prefix("Elixir.") else {
        return format!("{}:{}/{arity}", erlang_atom(module), erlang_atom(name));
    };
    let module = if alias.split('.').all(is_elixir_alias_part) {
        Cow::Borrowed(alias)
    } else {
        Cow::Owned(format!(":{}", quoted(module, '"')))
    };
    match enclosing_function(name) {
        Some((outer, outer_arity)) => {
            format!(
                "anonymous fn/{arity} in {module}.{}/{outer_arity}",
                elixir_name(outer)
            )
        }
        None => format!("{module}.{}/{arity}", elixir_name(name)),
    }
}

fn gleam_function(module: &str, name: &str) -> String {
    let module = module.replace('@', "/");
    match enclosing_function(name) {
        Some((outer, _)) => format!("anonymous fn in {module}.{outer}"),
        None => format!("{module}.{name}"),
    }
}

/// Elixir runs a script or a module's body in a numbered module that it then throws away.
fn elixir_body(module: &str, name: &str, arity: u8) -> Option<String> {
    module.strip_prefix("elixir_compiler_")?;
    let outer = enclosing_function(name).map(|(outer, _)| outer);
    let body = match outer.unwrap_or(name) {
        "__FILE__" => "(file)",
        "__MODULE__" => "(module)",
        _ => return None,
    };
    Some(outer.map_or_else(
        || body.to_owned(),
        |_| format!("anonymous fn/{arity} in {body}"),
    ))
}

/// An atom's text, or for an Elixir alias such as `Shop.Repo`, that.
pub fn process_name(atom: &str) -> &str {
    atom.strip_prefix("Elixir.")
        .filter(|alias| alias.split('.').all(is_elixir_alias_part))
        .unwrap_or(atom)
}

/// The compiler names a fun in `total/1` like `-total/1-fun-0-`.
fn enclosing_function(name: &str) -> Option<(&str, &str)> {
    let (outer, rest) = name.strip_prefix('-')?.rsplit_once('/')?;
    match rest.split('-').collect::<Vec<_>>()[..] {
        [arity, _, _, ""] if arity.parse::<u8>().is_ok() => Some((outer, arity)),
        _ => None,
    }
}

pub fn erlang_atom(text: &str) -> Cow<'_, str> {
    let is_latin_letter =
        |c: char| c.is_ascii_alphabetic() || ('À'..='ÿ').contains(&c) && c.is_alphabetic();
    let is_plain = text.starts_with(|c: char| is_latin_letter(c) && c.is_lowercase())
        && text
            .chars()
            .all(|c| is_latin_letter(c) || c.is_ascii_digit() || c == '_' || c == '@')
        && !ERLANG_RESERVED_WORDS.contains(&text);
    if is_plain {
        text.into()
    } else {
        quoted(text, '\'').into()
    }
}

fn is_elixir_alias_part(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_uppercase())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn elixir_name(name: &str) -> Cow<'_, str> {
    let stem = name.strip_suffix(['?', '!']).unwrap_or(name);
    let is_identifier = stem
        .starts_with(|c: char| c == '_' || c.is_alphabetic() && !c.is_uppercase())
        && stem.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_identifier || ELIXIR_OPERATORS.contains(&name) {
        name.into()
    } else {
        quoted(name, '"').into()
    }
}

pub fn quoted(text: &str, quote: char) -> String {
    let mut result = String::from(quote);
    for character in text.chars() {
        match character {
            '\n' => result.push_str("\\n"),
            '\r' => result.push_str("\\r"),
            '\t' => result.push_str("\\t"),
            '\x1b' => result.push_str("\\e"),
            c if c == quote || c == '\\' => result.extend(['\\', c]),
            c if c.is_control() => _ = write!(result, "\\x{:02X}", c as u32),
            c => result.push(c),
        }
    }
    result.push(quote);
    result
}

#[cfg(test)]
mod tests {
    fn function(module: &str, name: &str, arity: u8) -> String {
        super::function(module, name, arity, None)
    }

    #[test]
    fn erlang_functions_are_quoted_where_erlang_quotes_them() {
        assert_eq!(function("lists", "map", 2), "lists:map/2");
        assert_eq!(function("shop@@main", "größe", 1), "shop@@main:größe/1");
        assert_eq!(function("m", "-f/1-fun-0-", 2), "m:'-f/1-fun-0-'/2");
        assert_eq!(function("erlang", "and", 2), "erlang:'and'/2");
        assert_eq!(function("Mod", "漢", 0), "'Mod':'漢'/0");
        assert_eq!(function("m", "", 0), "m:''/0");
        assert_eq!(function("m", "it's\n\x1b\x07", 0), r"m:'it\'s\n\e\x07'/0");
    }

    #[test]
    fn elixir_functions_read_as_in_its_stack_traces() {
        let cart = |name, arity| function("Elixir.Shop.Cart", name, arity);
        assert_eq!(cart("empty?", 1), "Shop.Cart.empty?/1");
        assert_eq!(cart("<>", 2), "Shop.Cart.<>/2");
        assert_eq!(cart("MACRO-add", 3), "Shop.Cart.\"MACRO-add\"/3");
        assert_eq!(
            cart("-total/1-fun-0-", 2),
            "anonymous fn/2 in Shop.Cart.total/1"
        );
        assert_eq!(
            cart("-total/1-lists^foldl/2-0-", 3),
            "Shop.Cart.\"-total/1-lists^foldl/2-0-\"/3"
        );
        assert_eq!(cart("-//2-fun-0-", 1), "anonymous fn/1 in Shop.Cart.//2");
        assert_eq!(
            function("Elixir.odd name", "f", 0),
            ":\"Elixir.odd name\".f/0"
        );
    }
}
