"""The jobs of jobs.py as queries, which know the classes beforehand and check nothing.

Each is the fastest of several that were tried. A set of labels is a number with a bit for each.
"""

import os
import sys

NAMES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
BITS = {name: 1 << at for at, name in enumerate(NAMES)}
SETS = [[name for name, bit in BITS.items() if bits & bit] for bits in range(1 << len(NAMES))]


def place_of_cut(n_rows: int) -> int:
    """Among the rows' least probable candidates, rising, at alpha 0.1."""
    return n_rows - -(-9 * (n_rows + 1) // 10)


def polars_threshold(rows: object, holds: object) -> float:
    import polars as pl

    worst = pl.min_horizontal(pl.when(holds(name)).then(name) for name in NAMES)
    values = rows.select(worst).collect(engine="streaming").to_series()
    return 1 - values.quantile(place_of_cut(len(values)) / (len(values) - 1), "nearest")


def polars_join(scores: str, answers: str, _: str) -> float:
    import polars as pl

    code = pl.col("label").cast(pl.Enum(NAMES)).to_physical()
    bit = pl.lit(pl.Series([*BITS.values()], dtype=pl.UInt16)).gather(code)
    votes = pl.scan_parquet(answers).select("id", bits=bit).group_by("id")
    rows = pl.scan_parquet(scores).join(votes.agg(pl.col("bits").bitwise_or()), on="id")
    return polars_threshold(rows, lambda name: pl.col("bits") & BITS[name] > 0)


def polars_table(table: str, _: str) -> float:
    import polars as pl

    bit = pl.element().replace_strict(BITS, return_dtype=pl.UInt16)
    rows = pl.scan_parquet(table).with_columns(bits=pl.col("candidates").list.eval(bit).list.sum())
    return polars_threshold(rows, lambda name: pl.col("bits") & BITS[name] > 0)


def polars_predict(scores: str, output: str, cut: str) -> None:
    import polars as pl

    is_csv = output.endswith(".csv")
    bits = pl.sum_horizontal((pl.col(n) >= float(cut)).cast(pl.UInt16) * b for n, b in BITS.items())
    sets = (
        pl.Series([*map("|".join, SETS)])
        if is_csv
        else pl.Series(SETS).cast(pl.List(pl.Enum(NAMES)))
    )
    rows = pl.scan_parquet(scores).select("id", bits=bits)
    size = pl.col("bits").bitwise_count_ones().cast(pl.Int64)
    rows = rows.select("id", set=pl.lit(sets).gather(pl.col("bits")), size=size)
    if is_csv:
        rows.sink_csv(output)
    elif output.endswith("/"):
        rows.sink_parquet(pl.PartitionBy(output, max_rows_per_file=1 << 20), compression="snappy")
    else:
        rows.sink_parquet(output, compression="snappy")


def sql(query: str) -> object:
    import duckdb

    duckdb.sql("set enable_progress_bar = false")
    return duckdb.sql(query)


def duckdb_threshold(scores: str, rows: str, holds: str) -> float:
    [(n_rows,)] = sql(f"select count(*) from '{scores}'").fetchall()
    worst = ", ".join(f"if({holds.format(n, b)}, {n}, 2)" for n, b in BITS.items())
    share = (place_of_cut(n_rows) + 0.5) / n_rows
    return 1 - sql(f"select quantile_disc(least({worst}), {share}) from {rows}").fetchall()[0][0]


def duckdb_join(scores: str, answers: str, _: str) -> float:
    bit = f"1::usmallint << enum_code(label::enum{(*NAMES,)})"
    votes = f"(select id, bit_or({bit}) bits from '{answers}' group by id)"
    return duckdb_threshold(scores, f"'{scores}' join {votes} using (id)", "bits & {1} > 0")


#: Each export's votes, as rows of image and label. Only the keys that are named here are built.
EXPORTS = {
    "label-studio.json": """
        select image, answer.result[1].value.choices[1] as label
        from (
            select data.image, unnest(annotations) answer
            from read_json('label-studio.json', format = 'array', columns = {
                data: 'struct(image text)',
                annotations: 'struct(
                    was_cancelled bool, result struct(value struct(choices text[]))[]
                )[]'
            })
        )
        where not answer.was_cancelled
    """,
    "prodigy.jsonl": """
        select image, accept[1] as label
        from read_ndjson(
            'prodigy.jsonl', columns = {image: 'text', accept: 'text[]', answer: 'text'}
        )
        where answer = 'accept'
    """,
}


def duckdb_export(scores: str, export: str, _: str) -> float:
    bit = f"1::usmallint << enum_code(label::enum{(*NAMES,)})"
    votes = f"(select image, bit_or({bit}) bits from ({EXPORTS[export]}) group by image)"
    return duckdb_threshold(scores, f"'{scores}' join {votes} using (image)", "bits & {1} > 0")


def duckdb_table(table: str, _: str) -> float:
    return duckdb_threshold(table, f"'{table}'", "list_contains(candidates, '{0}')")


def duckdb_predict(scores: str, output: str, cut: str) -> None:
    bits = " + ".join(f"({name} >= {cut}::float)::int * {bit}" for name, bit in BITS.items())
    sets = [*map("|".join, SETS)] if output.endswith(".csv") else SETS
    if output.endswith("/"):  # A file for each thread would lose the rows' order.
        os.mkdir(output)  # noqa: PTH102  Importing pathlib would cost the peers time.
        output += "0.parquet"
    sql(
        f'copy (select id, {sets}[bits + 1] "set", bit_count(bits)::bigint size '
        f"from (select id, {bits} bits from '{scores}')) to '{output}'"
    )


def main() -> None:
    tool, query, *arguments = sys.argv[1:]
    print(globals()[f"{tool}_{query}"](*arguments))
