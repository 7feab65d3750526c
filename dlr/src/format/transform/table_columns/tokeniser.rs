//! Splits free text into words or characters as scikit-learn's vectorizers do, and numbers them.

use std::collections::{HashMap, HashSet};

use super::stated;
use crate::format::json::Node;
use crate::value::Result;

/// The number of a token that is not in the vocabulary. It also pads a row.
pub(super) const UNKNOWN: i64 = -1;

#[derive(Debug)]
pub(super) struct Tokeniser {
    vocabulary: HashMap<String, i64>,
    lowercases: bool,
    /// What a word is, or `None` if each character is a token.
    words: Option<Words>,
}

#[derive(Debug)]
struct Words {
    /// The first and the last character of each range that words are made of, in order. The model
    /// lists them, since Python and Rust disagree on what a letter is.
    alphabet: Vec<(char, char)>,
    shortest: usize,
    stop_words: HashSet<String>,
}

impl Tokeniser {
    pub fn of_words(input: &Node) -> Result<Self> {
        let keys = ["Type", "Column", "Vocabulary", "Lowercase", "Alphabet", "Shortest", "StopWords"];
        input.require_keys_among(&keys)?;
        let stop_words = input.key("StopWords");
        let stop_words = stop_words.optional(|words| words.text().map(|text| listed(text).collect()))?;
        let words = Words {
            alphabet: read_alphabet(input.key("Alphabet"))?,
            shortest: stated::count(input.key("Shortest"))?.max(1),
            stop_words: stop_words.unwrap_or_default(),
        };
        Self::new(input, listed(input.key("Vocabulary").text()?), Some(words))
    }

    pub fn of_characters(input: &Node) -> Result<Self> {
        input.require_keys_among(&["Type", "Column", "Vocabulary", "Lowercase"])?;
        Self::new(input, input.key("Vocabulary").text()?.chars().map(String::from), None)
    }

    fn new(input: &Node, tokens: impl Iterator<Item = String>, words: Option<Words>) -> Result<Self> {
        Ok(Self {
            vocabulary: tokens.zip(0..).collect(),
            lowercases: stated::flag(input.key("Lowercase"))?,
            words,
        })
    }

    /// The number of each token of `text`. Unknown ones stay, since they keep their neighbours apart.
    pub fn numbers(&self, text: &str) -> Vec<i64> {
        let text = if self.lowercases { text.to_lowercase() } else { text.to_owned() };
        let number = |token: &str| self.vocabulary.get(token).copied().unwrap_or(UNKNOWN);
        match &self.words {
            Some(words) => words.in_text(&text).map(number).collect(),
            None => characters(&text).map(|character| number(character.encode_utf8(&mut [0; 4]))).collect(),
        }
    }
}

impl Words {
    fn in_text<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        text.split(|character| !self.is_in_alphabet(character))
            .filter(|word| word.chars().nth(self.shortest - 1).is_some() && !self.stop_words.contains(*word))
    }

    fn is_in_alphabet(&self, character: char) -> bool {
        let next = self.alphabet.partition_point(|&(_, last)| last < character);
        self.alphabet.get(next).is_some_and(|&(first, _)| first <= character)
    }
}

/// The characters of `text`, in which two or more of Python's white space become one space.
fn characters(text: &str) -> impl Iterator<Item = char> {
    let is_space = |character: &char| character.is_whitespace() || ('\x1c'..='\x1f').contains(character);
    let mut rest = text.chars().peekable();
    std::iter::from_fn(move || {
        let mut character = rest.next()?;
        while is_space(&character) && rest.next_if(is_space).is_some() {
            character = ' ';
        }
        Some(character)
    })
}

/// The words of a list that is one string, which takes far less of the metadata's room than a JSON list.
fn listed(words: &str) -> impl Iterator<Item = String> {
    words.split_terminator(' ').map(String::from)
}

fn read_alphabet(stated: Node) -> Result<Vec<(char, char)>> {
    let ends: Vec<char> = stated.text()?.chars().collect();
    if !ends.len().is_multiple_of(2) || !ends.is_sorted() {
        return Err(stated.expected("the first and the last character of each range, in order,"));
    }
    Ok(ends.chunks_exact(2).map(|range| (range[0], range[1])).collect())
}
