"""Runs the user data on standard input, as cloud-init's own code reads it."""

import subprocess
import sys

from cloudinit import handlers, helpers, user_data, util  # type: ignore[import-not-found]

scripts = {}
for part in user_data.UserDataProcessor(helpers.Paths({})).process(sys.stdin.read()).walk():
    if part.is_multipart():
        continue
    text = util.decode_binary(util.fully_decoded_payload(part))
    kind = handlers.type_from_starts_with(text)
    if kind == "text/cloud-config" and "runcmd" in util.load_yaml(text):
        scripts["runcmd"] = util.shellify(util.load_yaml(text)["runcmd"])
    elif kind == "text/x-shellscript":
        scripts[part.get_filename()] = text
for name in sorted(scripts):
    subprocess.run(["sh", "-c", scripts[name]], check=True)
