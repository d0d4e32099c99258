// Query matching. It finds what `council search` finds, and also a part of a word.
"use strict";

const MAX_QUERY_LENGTH = 1000;
// The endings that the Porter stemmer behind `council search` removes or rewrites.
const SUFFIX = "(?:s|es|e|ed|ing|y|i|ies|ied|ly|er|al|ic|ate|ated|ating|ation|ator|ize|ized|izing"
  + "|izer|ization|ance|ence|ancy|ency|able|ible|ably|ability|ibility|ant|ent|ment|ion|ism|ity"
  + "|ities|ous|ive|ful|ness)";
const SEPARATOR = "[^\\p{L}\\p{N}]";

function foldText(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").normalize("NFC").toLowerCase()
    .replaceAll("ς", "σ");
}

// Return a pattern for `token` and, if it is an English word, for its other inflections.
function getTokenPattern(token) {
  const match = token.match(`^([a-z]{3,}?)${SUFFIX}{0,3}$`);
  if (!match) return token;
  const stem = match[1].replace(/(?<=..)(.)\1$/, "$1");
  return `(?:(?<![a-z])${stem}${stem.at(-1)}?${SUFFIX}{0,3}(?![a-z])|${token})`;
}

// Return one RegExp for each word or quoted phrase of `query`. Punctuation only separates tokens.
function compileQuery(query) {
  const terms = foldText(query.slice(0, MAX_QUERY_LENGTH)).matchAll(/["“”]([^"“”]*)["“”]|([^\s"“”]+)/g);
  return [...terms]
    .map(([, phrase, word]) => (phrase ?? word).match(/[\p{L}\p{N}]+/gu) ?? [])
    .filter((tokens) => tokens.length)
    .map((tokens) => new RegExp(tokens.map(getTokenPattern).join(`${SEPARATOR}*`), "u"));
}

// Return the text before the first match of `patterns` in `source`, the match, and the text after it.
function getExcerpt(source, patterns) {
  const text = source.normalize("NFC").replace(/\s+/g, " ");
  // Folding can change a character's length, so map each folded index to its index in `text`.
  const offsets = [];
  let folded = "", offset = 0;
  for (const character of text) {
    folded += character < "\x80" ? character.toLowerCase() : foldText(character);
    while (offsets.length < folded.length) offsets.push(offset);
    offset += character.length;
  }
  offsets.push(offset);
  const match = patterns.map((pattern) => pattern.exec(folded)).find(Boolean);
  const [start, end] = match ? [offsets[match.index], offsets[match.index + match[0].length]] : [0, 0];
  return [
    (start > 80 ? "…" : "") + text.slice(Math.max(start - 80, 0), start),
    text.slice(start, end),
    text.slice(end, end + 200) + (text.length > end + 200 ? "…" : ""),
  ];
}
