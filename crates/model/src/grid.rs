//! Entries that are written once for every point of a ring.

pub const MOST_POINTS: usize = 10_000;
/// No formula may grow longer than this.
const MOST_BYTES: usize = 1 << 22;

/// An entry named `name[i]` as `name0`, `name1` and so on, and each `sum(…)` written out. `bytes` counts all that is.
pub fn expand(name: &str, text: &str, points: usize, bytes: &mut usize) -> Result<Vec<(String, String)>, &'static str> {
    let stem = name.strip_suffix("[i]");
    let entry = |point: Option<usize>| {
        let name = stem.zip(point).map_or(name.to_owned(), |(stem, point)| format!("{stem}{point}"));
        let text = at_point(text, point, points, false)?;
        *bytes += text.len() + name.len();
        if *bytes > 4 * MOST_BYTES {
            return Err("written out at every point, the formulas are too long; take fewer points");
        }
        Ok((name, text))
    };
    stem.map_or(vec![None], |_| (0..points).map(Some).collect()).into_iter().map(entry).collect()
}

fn at_point(text: &str, point: Option<usize>, points: usize, is_in_sum: bool) -> Result<String, &'static str> {
    let continues_name = |c: char| c.is_alphanumeric() || c == '_';
    let here = || point.ok_or("`i` belongs in an entry named `name[i]`, or in `sum(…)`");
    let (mut written, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let word = &rest[..rest.find(|c| !continues_name(c)).unwrap_or(rest.len()).max(first.len_utf8())];
        rest = &rest[word.len()..];
        match word {
            "i" => written += &here()?.to_string(),
            "[" if written.ends_with(continues_name) => {
                let (index, after) = rest.split_once(']').ok_or("a `[` is not closed")?;
                let index = index.replace(' ', "");
                let (from, offset) = match index.strip_prefix('i') {
                    Some(offset) => (here()?, if offset.is_empty() { "0" } else { offset }),
                    None => (0, index.as_str()),
                };
                let offset: i32 = offset.parse().map_err(|_| "an index is `i`, `i + 1`, `i - 2` or a whole number")?;
                written += &(from as i64 + i64::from(offset)).rem_euclid(points as i64).to_string();
                rest = after;
            }
            "sum" if rest.trim_start().starts_with('(') => {
                let mut depth = 0;
                let closes = |c: char| {
                    depth += i32::from(c == '(') - i32::from(c == ')');
                    c == ')' && depth == 0
                };
                let (inner, after) = rest.split_at(rest.find(closes).ok_or("a `sum(` is not closed")? + 1);
                if is_in_sum || written.len() + inner.len() * points > MOST_BYTES {
                    return Err("this sum is too large or within another; name its parts under [definitions]");
                }
                let parts = (0..points).map(|point| at_point(inner, Some(point), points, true));
                written += &format!("({})", parts.collect::<Result<Vec<_>, _>>()?.join(" + "));
                rest = after;
            }
            _ => written += word,
        }
    }
    Ok(written)
}
