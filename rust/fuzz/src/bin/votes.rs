//! Any ids and answers: what a plain map gives, or an error, and never a panic.

#![no_main]

use std::collections::BTreeMap;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use partialcp_core::{
    AnnotatorModel, Answers, IdColumn, IdTable, Joiner, Runtime, VoteRows, Weighing,
    count_coincidences, majority_labels, most_voted, relabel_votes, take_votes, tally_votes,
};

#[derive(Arbitrary, Debug)]
struct Input {
    task_cells: u8,
    n_classes: u8,
    integers: Vec<i8>,
    texts: Vec<Vec<u8>>,
    /// The label and the annotator of each row.
    answers: Vec<(i8, u8)>,
    named: bool,
    /// These serve as broken offsets, rows and labels.
    noise: Vec<i8>,
}

fuzz_target!(|input: Input| {
    let runtime = &Runtime {
        threads: Some(std::num::NonZeroUsize::MIN),
        task_cells: input.task_cells.into(),
        ..Runtime::default()
    };
    let narrow: Vec<i32> = input.noise.iter().map(|&noise| noise.into()).collect();
    let wide: Vec<i64> = input.noise.iter().map(|&noise| noise.into()).collect();

    let integers: Vec<i64> = input.integers.iter().map(|&id| id.into()).collect();
    let bytes = &input.texts.concat();
    let mut offsets = vec![0];
    for text in &input.texts {
        offsets.push(offsets[offsets.len() - 1] + text.len() as i64);
    }
    let texts = |offsets| IdColumn::Texts { bytes, offsets };
    let _ = IdTable::default().add(texts(&wide), runtime);
    let mut table = IdTable::default();
    table.add(IdColumn::Integers(&integers), runtime).unwrap();
    let mut later = IdTable::default();
    later.add(texts(&offsets), runtime).unwrap();
    table.append(later, runtime).unwrap();
    let mut items = vec![0; table.n_rows()];
    table.number(narrow.len(), &mut items, runtime).unwrap();
    table.number(0, &mut items, runtime).unwrap();
    let _ = table.take(&narrow);
    let mut joiner = Joiner::new(IdColumn::Integers(&integers), narrow.len());
    joiner.add(texts(&offsets), runtime).unwrap();
    joiner.add(IdColumn::Integers(&wide), runtime).unwrap();
    assert_eq!(
        joiner.finish(runtime).unwrap().n_rows,
        input.texts.len() + wide.len()
    );

    let spelt = integers.iter().map(|id| id.to_string().into_bytes());
    let mut numbers = BTreeMap::new();
    for (id, &item) in spelt.chain(input.texts.iter().cloned()).zip(&items) {
        let next = numbers.len() as i32;
        assert_eq!(*numbers.entry(id).or_insert(next), item);
    }

    let (n_items, n_classes) = (numbers.len(), usize::from(input.n_classes % 40) + 1);
    let answers = input.answers.iter().take(items.len());
    let (labels, annotators): (Vec<i32>, Vec<i32>) = answers
        .map(|&(label, who)| (i32::from(label) % n_classes as i32, i32::from(who % 5)))
        .unzip();
    let batch = Answers {
        items: &items[..labels.len()],
        labels: &labels,
        annotators: input.named.then_some(&annotators),
        ..Answers::default()
    };
    let broken = Answers {
        offsets: wide.get(..=labels.len()),
        labels: &narrow,
        ..batch
    };
    let _ = tally_votes(&[broken], n_items, n_classes, None, runtime);
    let cells = tally_votes(&[batch], n_items, n_classes, None, runtime).unwrap();

    let mut expected = BTreeMap::new();
    for ((&item, &label), &who) in items.iter().zip(&labels).zip(&annotators) {
        if label >= 0 {
            let who = if input.named { who } else { 0 };
            *expected.entry((item, label, who)).or_insert(0) += 1;
        }
    }
    assert!(expected.keys().map(|cell| &cell.1).eq(&cells.labels));
    assert!(input.named || expected.values().eq(&cells.counts));
    for (item, &end) in (0..).zip(&cells.offsets) {
        assert_eq!(expected.range(..(item, 0, 0)).count() as i64, end);
    }

    let sound = cells.rows(n_classes);
    let model = AnnotatorModel::fit(&sound, None, 2, runtime).unwrap();
    let mut saved = model.to_bytes();
    for (byte, &noise) in saved.iter_mut().zip(&input.noise) {
        *byte ^= noise as u8 & 1;
    }
    let model = AnnotatorModel::from_bytes(&saved).unwrap_or(model);
    let bad_offsets = VoteRows {
        offsets: &wide,
        ..sound
    };
    let bad_labels = VoteRows {
        labels: narrow.get(..cells.labels.len()).unwrap_or(&narrow),
        ..sound
    };
    for votes in &[sound, bad_offsets, bad_labels] {
        let _ = take_votes(votes, &narrow, runtime);
        let _ = relabel_votes(votes, &narrow, &wide, runtime);
        let _ = majority_labels(votes, runtime);
        let _ = AnnotatorModel::fit(votes, None, 2, runtime);
        let _ = model.consensus(votes, runtime);
        let _ = model.agreements(votes, 3, runtime);
        let _ = model.best(votes, None, Weighing::Tempered, runtime);
        let _ = most_voted(votes, &vec![1; votes.n_rows()], runtime);
        let _ = count_coincidences(votes);
    }
});
