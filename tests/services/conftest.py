import secrets
from types import SimpleNamespace

import pytest
from processes import environment, free_ports, listens, require_programs, running, until

import distrep


@pytest.fixture(scope="session")
def undisturbed(digits, tmp_path_factory):
    """The digest of a run in this process, which every cluster must arrive at."""
    store = tmp_path_factory.mktemp("undisturbed")
    return distrep.run(digits.manifest, store, workers=0).model_digest


@pytest.fixture(scope="session")
def s3(tmp_path_factory, digits):
    """SeaweedFS, with the digits in the bucket `distrep`. It refuses all but one pair of keys."""
    require_programs("weed")
    import s3fs

    folder = tmp_path_factory.mktemp("seaweed")
    key, secret = f"key{secrets.token_hex(8)}", f"secret{secrets.token_hex(8)}"
    parts = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.max=100"]
    options += ["-master.volumeSizeLimitMB=256", "-s3.port.iceberg=0"]
    options += ["-filer.localSocket=filer.socket", "-s3.localSocket=s3.socket"]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    variables = {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = "weed", "server", "-s3", f"-dir={folder}", *options
    with running(*command, log=folder / "log", env=environment(**variables), cwd=folder):
        until(lambda: listens(ports["s3.port"]), "SeaweedFS")
        files = s3fs.S3FileSystem(
            key=key, secret=secret, endpoint_url=endpoint, use_listings_cache=False
        )
        files.mkdir("distrep")
        files.put(f"{digits.folder}/", "distrep/digits/", recursive=True)
        yield SimpleNamespace(
            files=files,
            variables=variables,
            port=ports["s3.port"],
            manifest=f"s3://distrep/digits/{digits.manifest.name}",
        )
