//! The kernels on one thread and on rows that fit the cache, with the widest and the oldest
//! instructions.

use std::num::NonZeroUsize;

use criterion::{Criterion, Throughput};
use ndarray::{Array2, Axis};
use partialcp_core::{
    AnyBatch, Batch, Kernels, Matrix, Memory, MinConformities, Plan, Rule, RuleOptions, Runtime,
    Score, Scoring, Sets, Target, debiased_sums, predict, sample, scan, text_id,
};

const ROWS: usize = 50_000;
const CLASSES: usize = 10;

fn uniform(name: &str, cell: (usize, usize)) -> f32 {
    (text_id(format!("{name}{cell:?}").as_bytes()) >> 40) as f32 / (1 << 24) as f32
}

/// The plan of a typical pass: a narrow window at the 90% quantile.
fn bracket(batch: &AnyBatch, scoring: Scoring, rule: &Rule, runtime: &Runtime) -> Plan {
    let everything = Plan::first(Memory::Everything, 1);
    let mut summary = sample(batch, scoring, rule, &everything, runtime).unwrap();
    let weight = summary.counts().next().unwrap().weight / 10 * 9;
    summary.bracket(&[Target { stratum: 0, weight }]).unwrap()
}

fn main() {
    let mut proba = Array2::from_shape_fn((ROWS, CLASSES), |cell| uniform("p", cell).powi(4));
    proba /= &proba.sum_axis(Axis(1)).insert_axis(Axis(1));
    let mask = Array2::from_shape_fn((ROWS, CLASSES), |cell| {
        u8::from(cell.1 == cell.0 % CLASSES || uniform("s", cell) < 0.15)
    });
    let candidates = Sets::Mask(Matrix::new(mask.view()));
    let batch = AnyBatch::Single(Batch::new(Matrix::new(proba.view()), Some(candidates)));
    let unlabelled = AnyBatch::Single(Batch::new(Matrix::new(proba.view()), None));
    let (lac, aps) = (Scoring::new(Score::Lac), Scoring::new(Score::Aps));
    let grid = Vec::from_iter((0..513).map(|at| 1.0 / (1.0 + (16.0 - at as f64 / 16.0).exp())));

    let mut criterion = Criterion::default().configure_from_args();
    for (name, kernels) in [("simd", Kernels::best()), ("portable", Kernels::portable())] {
        let runtime = Runtime {
            threads: NonZeroUsize::new(1),
            kernels,
            ..Runtime::default()
        };
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(ROWS as u64));
        for (name, scoring, rule) in [
            ("max", lac, "max"),
            ("mean", lac, "mean"),
            ("mix", lac, "mix"),
            ("all", lac, "all"),
            ("weighted", lac, "weighted"),
            ("aps", aps, "max"),
        ] {
            let options = RuleOptions {
                mu: 0.5,
                ..RuleOptions::default()
            };
            let rule = Rule::named(rule, options).unwrap();
            let plan = bracket(&batch, scoring, &rule, &runtime);
            group.bench_function(name, |bencher| {
                bencher.iter(|| scan(&batch, scoring, &rule, &plan, &runtime).unwrap());
            });
        }
        group.bench_function("debiased", |bencher| {
            bencher.iter(|| debiased_sums(&batch, lac, &grid, &runtime).unwrap());
        });
        let (min_conformities, mut sets) =
            (MinConformities::PerGroup(&[0.1]), vec![0; ROWS * CLASSES]);
        group.bench_function("predict", |bencher| {
            bencher.iter(|| {
                predict(
                    &unlabelled,
                    lac,
                    min_conformities,
                    true,
                    &mut sets,
                    &runtime,
                )
                .unwrap()
            });
        });
    }
    criterion.final_summary();
}
