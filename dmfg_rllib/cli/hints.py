"""Commands of other programs, for the user to paste."""

import shlex
from urllib.parse import parse_qsl, urlsplit

from dmfg_rllib.storage import Folder


def tensorboard_command(out: str) -> str:
    """TensorBoard would take a URI's options for part of the path. It reads them from variables."""
    settings = {}
    if "://" in out and (path := Folder.at(out).path):
        out = str(path)
    elif "://" in out:
        uri = urlsplit(out)
        out = f"{uri.scheme}://{uri.netloc.rpartition('@')[2]}{uri.path}"
        options = dict(parse_qsl(uri.query)) if uri.scheme == "s3" else {}
        if endpoint := options.get("endpoint_override"):
            scheme = "" if "://" in endpoint else f"{options.get('scheme', 'https')}://"
            settings["S3_ENDPOINT"] = scheme + endpoint
        if region := options.get("region"):
            settings["AWS_DEFAULT_REGION"] = region
    variables = "".join(f"{name}={shlex.quote(value)} " for name, value in settings.items())
    return f"{variables}tensorboard --logdir {shlex.quote(out)}"
