import pytest

from dmfg_rllib.cli.hints import tensorboard_command


@pytest.mark.parametrize(
    ("out", "command"),
    [
        ("runs/a b?c", "tensorboard --logdir 'runs/a b?c'"),
        ("file:///shared/a%20b", "tensorboard --logdir '/shared/a b'"),
        ("s3://bucket/run", "tensorboard --logdir s3://bucket/run"),
        (
            "s3://key:secret@bucket/run?endpoint_override=store:9000",
            "S3_ENDPOINT=https://store:9000 tensorboard --logdir s3://bucket/run",
        ),
        ("gs://bucket/run?retry_limit_seconds=5", "tensorboard --logdir gs://bucket/run"),
    ],
)
def test_tensorboard_gets_a_location_that_it_understands(out, command):
    assert tensorboard_command(out) == command
