"""Object stores, through an S3 server on loopback. Nothing else is contacted."""

import os

import dask
import numpy as np
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

import partialcp as pcp
import partialcp.dask
from tables import DATA, EXPECTED, NAMES, calibrated, frame, output, refusal, result

pytestmark = pytest.mark.usefixtures("folder")


class Bucket:
    def __init__(self, address):
        self.options = f"?endpoint_override={address}&scheme=http&region=us-east-1"
        self.system, _ = fs.FileSystem.from_uri(f"{self.uri('')}&allow_bucket_creation=true")
        self.system.create_dir("bucket")

    def uri(self, path):
        return f"s3://key:secret@bucket/{path}{self.options}"

    def upload(self, name):
        fs.copy_files(name, f"bucket/{name}", destination_filesystem=self.system)
        return self.uri(name)


@pytest.fixture(scope="module")
def bucket():
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        yield Bucket("{}:{}".format(*server.get_host_and_port()))
        server.stop()


WRITERS = {
    "a.parquet": frame().to_parquet,
    "a.arrow": frame().to_feather,
    "a b.csv.gz": frame().to_csv,
    "a.xlsx": frame().to_excel,
    "a.npz": lambda path: np.savez(path, proba=DATA.proba, candidates=DATA.mask, classes=NAMES),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(bucket, name):
    WRITERS[name](name)
    assert calibrated(bucket.upload(name)) == EXPECTED


def test_npy_files(bucket):
    np.save("p.npy", DATA.proba)
    np.save("s.npy", DATA.mask)
    found = calibrated(bucket.upload("p.npy"), candidates=bucket.upload("s.npy"), classes=NAMES)
    assert found == EXPECTED
    assert "secret" not in refusal(f"calibrate {bucket.uri('p.npy')} --label {bucket.uri('s.npy')}")


def test_from_a_partitioned_folder_to_sets(bucket):
    groups = DATA.groups.astype(str)
    frame(group=groups).to_parquet(
        "bucket/parts", filesystem=bucket.system, partition_cols=["group"]
    )
    expected = pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES, groups=groups)
    parts, saved, sets = map(bucket.uri, ("parts", "cal.json", "sets.parquet"))
    assert calibrated(bucket.uri("parts/*/*.parquet")) == expected
    one_process = {"multiprocessing.context": "spawn", "num_workers": 1}
    with dask.config.set(one_process):
        assert pcp.dask.calibrate(parts, alpha=0.5, scheduler="processes") == expected
    output(f"calibrate {parts} --alpha 0.5 -o {saved}")
    assert pcp.load(saved) == expected
    assert result(f"predict {saved} {parts} -o {sets}")["n_rows"] == 80
    written = pq.read_table("bucket/sets.parquet", filesystem=bucket.system).sort_by("id")
    assert written["set"].to_pylist() == expected.predict(DATA.proba, groups=groups).to_lists()


def test_a_delta_table_in_a_store_is_refused(bucket):
    frame(day=1).to_parquet("bucket/delta", filesystem=bucket.system, partition_cols=["day"])
    bucket.system.open_output_stream("bucket/delta/_delta_log/0.json").close()
    assert "deleted rows" in refusal(f"calibrate {bucket.uri('delta/*/*.parquet')}")


def test_errors_name_the_object_without_the_keys(bucket):
    EXPECTED.save("cal.json")
    frame(NA=7).to_parquet("bad.parquet")
    bad, sets = bucket.upload("bad.parquet"), bucket.uri("never.csv")
    assert refusal(f"predict cal.json {bad} -o {sets}").startswith(
        "error: s3://bucket/bad.parquet, row 0"
    )
    assert bucket.system.get_file_info("bucket/never.csv").type == fs.FileType.NotFound
    assert "s3://bucket/no: there is no such file" in refusal(f"calibrate {bucket.uri('no')}")
    assert "also an input" in refusal(f"predict cal.json {bad} -o {bad}")
    assert refusal(f"predict cal.json {bad} -o {bucket.uri('sets/')}").startswith(
        "error: s3://bucket/sets/: an object store cannot take a folder"
    )
    assert "PyArrow cannot reach this" in refusal("calibrate nothing://bucket/a.csv")
