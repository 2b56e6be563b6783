//! Any cells, masks and offsets: no panic, and one result from every path and instruction set.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use ndarray::Array2;
use partialcp_core::{
    AnyBatch, Batch, Evidence, Groups, Half, Kernels, Labels, Matrix, Memory, MinConformities,
    Plan, RaggedSets, Result, Rule, RuleOptions, Runtime, Score, Scoring, Search, Sets, Target,
    TopK, Weights, candidate_conformities, canonical, code_integers, count_sets, debiased_sums,
    p_values, predict, predict_ragged, scan, text_ids,
};

/// The lists repeat to fill the rows, so that a short input is still a whole batch.
#[derive(Arbitrary, Debug)]
struct Input {
    n_rows: u8,
    width: u8,
    form: u8,
    rule: u8,
    score: u8,
    logits: bool,
    /// Which optional parts the batch has, as bits.
    parts: u8,
    votes: u8,
    min_conformity: u16,
    /// A cell of any value among the probabilities.
    stray: Option<(u16, f32)>,
    cells: Vec<u8>,
    mask: Vec<u8>,
    sizes: Vec<i8>,
    indices: Vec<i8>,
}

fn cycled<T: Copy + Default>(values: &[T], index: usize) -> T {
    let at = index.checked_rem(values.len());
    at.map_or(T::default(), |at| values[at])
}

fn threshold(batch: &Batch<f32>, scoring: Scoring, rule: &Rule, run: &Runtime) -> Result<f64> {
    let batch = &AnyBatch::Single(batch.clone());
    let mut summary = scan(batch, scoring, rule, &Plan::first(Memory::Array, 1), run)?;
    let weight = summary.counts().next().unwrap().weight / 2 + 1;
    let targets = [Target { stratum: 0, weight }];
    let mut found = Vec::new();
    let cramped = Plan::first(Memory::Stream, 1).cramped(2, 3);
    for plan in [summary.bracket(&targets)?, cramped] {
        let mut summary = scan(batch, scoring, rule, &plan, run).unwrap();
        let mut search = Search::new(&summary, targets.to_vec()).unwrap();
        while let Some(plan) = search.advance(&mut summary).unwrap() {
            summary = scan(batch, scoring, rule, &plan.cramped(2, 8), run).unwrap();
        }
        found.push(search.answers().unwrap()[0]);
    }
    assert_eq!(found[0], found[1]);
    Ok(found[0])
}

/// Predicts with one of the candidates' conformities as the threshold, and checks the sets against
/// those conformities.
fn sets(
    batch: &Batch<f32>,
    scoring: Scoring,
    pick: u16,
    allow_empty: bool,
    run: &Runtime,
) -> Result<Vec<u8>> {
    let any = &AnyBatch::Single(batch.clone());
    let conformities = candidate_conformities(any, scoring, run)?;
    let min_conformities =
        vec![cycled(&conformities, pick.into()); batch.groups.map_or(1, |groups| groups.count)];
    let mut mask = vec![0; batch.n_rows() * batch.n_classes()];
    predict(
        any,
        scoring,
        MinConformities::PerGroup(&min_conformities),
        allow_empty,
        &mut mask,
        run,
    )?;
    let parts = predict_ragged(
        any,
        scoring,
        MinConformities::PerGroup(&min_conformities),
        allow_empty,
        run,
    )
    .unwrap();
    let n_members = mask.iter().filter(|&&member| member == 1).count();
    assert_eq!(RaggedSets::lengths(&parts), (n_members, batch.n_rows() + 1));
    if allow_empty && batch.top_k.is_none() {
        assert_eq!(
            n_members,
            conformities
                .iter()
                .filter(|&&conformity| conformity >= min_conformities[0])
                .count()
        );
    }
    Ok(mask)
}

fuzz_target!(|input: Input| {
    let (n_rows, n_classes) = (usize::from(input.n_rows), usize::from(input.width % 70));
    let matrix = |bytes| {
        Array2::from_shape_fn((n_rows, n_classes), |(row, column)| {
            cycled(bytes, row * n_classes + column)
        })
    };
    let mut values = matrix(&input.cells).mapv(|cell| f32::from(cell) / 255.0);
    if input.logits {
        values.mapv_inplace(|cell| 90.0 * cell.ln());
    }
    if let Some((at, stray)) = input.stray {
        values
            .iter_mut()
            .skip(at.into())
            .take(1)
            .for_each(|cell| *cell = stray);
    }
    let mask = matrix(&input.mask);
    let mut offsets = vec![0];
    for row in 0..n_rows {
        offsets.push(offsets[row] + i64::from(cycled(&input.sizes, row) % 12));
    }
    let n_indices = offsets[n_rows].max(n_rows as i64) as usize;
    let indices = Vec::<i32>::from_iter((0..n_indices).map(|at| cycled(&input.indices, at).into()));
    let tidied = canonical(&indices, &offsets, n_classes).ok().flatten();
    let halves = values.mapv(|value| (value.to_bits() >> 16) as u16);
    let listed = Array2::from_shape_fn(values.dim(), |(row, at)| {
        at as i64 + i64::from(cycled(&input.indices, row + at) / 64)
    });
    let mut codes = vec![0; n_rows];
    let keys = |first: usize, keys: &mut [u64]| {
        keys.iter_mut()
            .zip(&indices[first..])
            .for_each(|(key, &index)| *key = index as u64);
    };
    let n_groups = code_integers(&keys, &mut codes, &Runtime::default())
        .unwrap()
        .len();
    let row_weights =
        Vec::from_iter((0..n_rows).map(|row| f64::from(cycled(&input.cells, row)).powi(9)));
    let stored =
        Array2::from_shape_fn((n_indices, 1), |(at, _)| f64::from(cycled(&input.mask, at)));

    let candidates = match (input.form % 4, &tidied) {
        (0, _) => Sets::Mask(Matrix::new(mask.view())),
        (1, _) => Sets::Single {
            labels: &indices[..n_rows],
            n_classes,
        },
        (2, Some((indices, offsets))) => Sets::Ragged {
            indices,
            offsets,
            n_classes,
        },
        _ => Sets::Ragged {
            indices: &indices,
            offsets: &offsets,
            n_classes,
        },
    };
    let has = |part: u8| input.parts >> part & 1 == 1;
    let mut batch = Batch::new(Matrix::new(values.view()), Some(candidates.clone()));
    if has(0) {
        let format = if has(1) {
            Half::Float16
        } else {
            Half::BFloat16
        };
        batch.values = Matrix::new(halves.view()).widened(format);
    }
    if has(2) && has(3) {
        let (classes, k) = (
            Matrix::new(listed.view()),
            usize::from(input.min_conformity % 80),
        );
        batch.top_k = Some(TopK {
            classes,
            n_classes,
            k,
            may_leak: has(5),
        });
    }
    batch.groups = (has(4) && n_rows > 0).then_some(Groups {
        codes: &codes,
        count: n_groups,
    });
    batch.sample_weight = (has(5) && has(6)).then_some(&row_weights);
    batch.weights = match (input.votes % 3, &candidates) {
        (0, _) => Weights::Equal,
        (
            1,
            &Sets::Ragged {
                indices, offsets, ..
            },
        ) => Weights::Sparse {
            values: Matrix::new(stored.view()),
            indices,
            offsets,
            n_classes,
        },
        _ => Weights::dense(Matrix::new(mask.view()), f64::from),
    };

    let rules = ["max", "min", "mean", "mix", "all", "weighted", "per_class"];
    let options = RuleOptions {
        mu: 0.3,
        levels: vec![(1, 2)],
        max_weight: batch.sample_weight.map(|_| 255f64.powi(9)),
    };
    let saps = Score::Saps { penalty: 0.2 };
    let scores = [
        Score::Lac,
        Score::Precomputed,
        Score::Aps,
        Score::Raps {
            penalty: 0.01,
            free_ranks: 1,
        },
        saps,
        Score::Membership,
        Score::Margin,
    ];
    let Ok(rule) = &Rule::named(rules[usize::from(input.rule) % rules.len()], options) else {
        return;
    };
    let mut scoring = Scoring::new(scores[usize::from(input.score) % scores.len()]);
    scoring.logits = input.logits && scoring.score != Score::Precomputed;
    scoring.sum_tolerance = f64::INFINITY;

    let any = &AnyBatch::Single(batch.clone());
    let outcomes = Kernels::all().into_iter().map(|kernels| {
        let run = Runtime {
            kernels,
            ..Runtime::default()
        };
        let sums = debiased_sums(any, scoring, &[-0.5, 0.1, 0.5], &run);
        let evidence = Evidence {
            labels: has(6).then_some(Labels::Narrow(&indices[..n_rows])),
            candidates: Some(candidates.clone()),
            allow_empty: has(7),
            votes: batch.weights.clone(),
            groups: batch.groups,
        };
        let (references, mut ranks) = (
            vec![&[-0.5, 0.1][..]; n_groups.max(1)],
            vec![0.0; values.len()],
        );
        (
            threshold(&batch, scoring, rule, &run).ok(),
            sums.ok().map(|sums| sums.to_bytes()),
            sets(&batch, scoring, input.min_conformity, has(7), &run).ok(),
            p_values(any, scoring, &references, &mut ranks, &run)
                .ok()
                .map(|()| ranks),
            count_sets(
                &Sets::Mask(Matrix::new(mask.view()).into_mask()),
                &evidence,
                &run,
            )
            .ok(),
            count_sets(&Sets::Mask(Matrix::new(mask.view())), &evidence, &run).ok(),
            text_ids(&input.cells, &offsets, &run).ok(),
        )
    });
    outcomes.reduce(|first, next| {
        assert_eq!(first, next);
        first
    });
});
