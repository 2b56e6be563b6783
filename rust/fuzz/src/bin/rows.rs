//! Any cells, masks and offsets: no panic, and the same result with SIMD and without.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use ndarray::Array2;
use partialcp_core::{
    Batch, Cuts, Kernels, Matrix, Memory, Plan, Result, Rule, RuleOptions, Runtime, Score, Scoring,
    Search, Sets, Target, Weights, canonical, debiased_sums, predict, scan,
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
    weighted: bool,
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

fuzz_target!(|input: Input| {
    let (n_rows, n_classes) = (usize::from(input.n_rows), usize::from(input.width % 70));
    let matrix = |bytes| {
        Array2::from_shape_fn((n_rows, n_classes), |(row, column)| {
            cycled(bytes, row * n_classes + column)
        })
    };
    let mut values = matrix(&input.cells).mapv(|cell| f32::from(cell) / 255.0);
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
    let indices = Vec::from_iter((0..n_indices).map(|at| cycled(&input.indices, at).into()));
    let tidied = canonical(&indices, &offsets, n_classes).ok().flatten();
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
    let mut batch = Batch::new(Matrix::new(values.view()), Some(candidates));
    if input.weighted {
        batch.weights = Weights::dense(Matrix::new(mask.view()), f64::from);
    }

    let rules = ["max", "min", "mean", "mix", "all", "weighted", "per_class"];
    let options = RuleOptions {
        mu: 0.3,
        levels: vec![(1, 2)],
        max_weight: None,
    };
    let saps = Score::Saps { penalty: 0.2 };
    let scores = [
        Score::Lac,
        Score::Precomputed,
        Score::Aps,
        saps,
        Score::Margin,
    ];
    let rule = &Rule::named(rules[usize::from(input.rule) % rules.len()], options).unwrap();
    let mut scoring = Scoring::new(scores[usize::from(input.score) % scores.len()]);
    scoring.logits = input.logits && scoring.score != Score::Precomputed;
    scoring.sum_tolerance = f64::INFINITY;

    let [simd, portable] = [Kernels::best(), Kernels::portable()].map(|kernels| {
        let run = Runtime {
            kernels,
            ..Runtime::default()
        };
        let sums = debiased_sums(&batch, scoring, &[-0.5, 0.1, 0.5], &run);
        let mut sets = vec![0; n_rows * n_classes];
        let predicted = predict(
            &batch,
            scoring,
            Cuts::PerGroup(&[0.1]),
            false,
            &mut sets,
            &run,
        );
        let cut = threshold(&batch, scoring, rule, &run);
        (
            cut.ok(),
            sums.ok().map(|sums| sums.to_bytes()),
            predicted.ok().map(|()| sets),
        )
    });
    assert_eq!(simd, portable);
});
