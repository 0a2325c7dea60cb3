//! Takes the data out of a statement, and leaves its wording.

const MASK: char = '?';

/// Masks strings and numbers, drops comments and joins the lines. The text may be cut off anywhere.
pub fn mask_literals(sql: &str) -> String {
    let (mut masked, mut rest) = (String::with_capacity(sql.len()), sql);
    while let Some(first) = rest.chars().next() {
        let starts_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        let (length, shown) = match first {
            '\'' => (quoted(rest, '\'', false), Some(MASK)),
            'e' | 'E' if rest[1..].starts_with('\'') => {
                (1 + quoted(&rest[1..], '\'', true), Some(MASK))
            }
            '"' => (quoted(rest, '"', false), None),
            '$' => dollar_quoted(rest).map_or((word(rest), None), |length| (length, Some(MASK))),
            '-' if rest.starts_with("--") => {
                (rest.find(['\n', '\r']).unwrap_or(rest.len()), Some(' '))
            }
            '/' if rest.starts_with("/*") => (comment(rest), Some(' ')),
            '.' if starts_number(&rest[1..]) => (number(rest), Some(MASK)),
            '0'..='9' => (number(rest), Some(MASK)),
            _ if first.is_whitespace() || first.is_control() => (first.len_utf8(), Some(' ')),
            _ => (word(rest).max(first.len_utf8()), None),
        };
        match shown {
            Some(' ') if masked.is_empty() || masked.ends_with(' ') => {}
            Some(shown) => masked.push(shown),
            None => masked.push_str(&rest[..length]),
        }
        rest = &rest[length..];
    }
    masked.truncate(masked.trim_end().len());
    masked
}

fn word(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '$')
        .unwrap_or(text.len())
}

fn number(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_')
        .unwrap_or(text.len())
}

fn quoted(text: &str, quote: char, has_escapes: bool) -> usize {
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((index, c)) = characters.next() {
        if c == '\\' && has_escapes {
            characters.next();
        } else if c == quote && characters.next_if(|&(_, next)| next == quote).is_none() {
            return index + 1;
        }
    }
    text.len()
}

/// `None` for a parameter such as `$1`.
fn dollar_quoted(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|c: char| !c.is_alphanumeric() && c != '_')?;
    let is_tag =
        text[end..].starts_with('$') && !text[1..].starts_with(|c: char| c.is_ascii_digit());
    let (tag, body) = is_tag.then(|| text.split_at(end + 1))?;
    let end = body.find(tag).map(|close| close + 2 * tag.len());
    Some(end.unwrap_or(text.len()))
}

/// These nest.
fn comment(text: &str) -> usize {
    let (mut depth, mut index) = (0, 0);
    while let Some(pair) = text.as_bytes().get(index..index + 2) {
        match pair {
            b"/*" => (depth, index) = (depth + 1, index + 2),
            b"*/" if depth == 1 => return index + 2,
            b"*/" => (depth, index) = (depth - 1, index + 2),
            _ => index += 1,
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::mask_literals;

    const SQL: &str = "UPDATE t2 /* zz /* é */ zz */ SET \"a 1\" = 'zz''zz', b = E'zz\\'zz',\n  c = $x$zz$$zz$x$ -- zz'\n WHERE id = $1 AND n > -77.7e7";

    #[test]
    fn data_goes_and_wording_stays() {
        let masked = "UPDATE t2 SET \"a 1\" = ?, b = ?, c = ? WHERE id = $1 AND n > -?";
        assert_eq!(mask_literals(SQL), masked);
    }

    #[test]
    fn no_cut_lets_data_out() {
        for (end, _) in SQL.char_indices() {
            let masked = mask_literals(&SQL[..end]);
            assert!(!masked.contains(['z', '7']), "{masked}");
        }
    }
}
