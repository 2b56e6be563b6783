//! `partialcp._core`: borrows arrays, releases the GIL and maps errors. The work is in the core.

mod arguments;
mod call;
mod counts;
mod groups;
mod ids;
mod lists;
mod numbers;
mod passes;
mod sets;

// `lists` reads borrowed items of lists, which another thread could free without the GIL.
#[pyo3::pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::call::use_portable_kernels;
    #[pymodule_export]
    use crate::counts::count_sets;
    #[pymodule_export]
    use crate::groups::group_codes;
    #[pymodule_export]
    use crate::ids::{arrow_text_ids, smallest_keys, text_ids};
    #[pymodule_export]
    use crate::lists::{encode_lists, to_lists};
    #[pymodule_export]
    use crate::passes::{
        DebiasedSums, Plan, Search, Summary, candidate_fits, debiased_sums, scan, weight_units,
    };
    #[pymodule_export]
    use crate::sets::{canonical, p_values, predict, predict_ragged, sizes, to_offsets};

    #[pymodule_export]
    const MAX_CLASSES: usize = partialcp_core::MAX_CLASSES;
    #[pymodule_export]
    const ROW_WEIGHT: u64 = partialcp_core::ROW_WEIGHT;
    #[pymodule_export]
    const WHOLE_SHARE: u64 = partialcp_core::WHOLE_SHARE;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
