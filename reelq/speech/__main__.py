"""The subprocess that downloads and runs the speech-to-text model. `calls.py` starts it.

It prints its progress and its result or error as JSON, one object on each line. It is a separate
process so that the model's memory is freed when it ends, and so that cancelling a job can kill it.
"""

import json
import sys
from pathlib import Path
from typing import Any

from reelq.base.errors import Fault, Outage
from reelq.speech import fetching


def say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def run(task: str, **arguments: Any) -> Any:
    if task == "look":
        return fetching.files_at_the_hub()
    fetching.ensure(lambda share: say(fetched=share))
    if task == "fetch":
        return None
    from reelq.speech import hearing  # noqa: PLC0415

    if task == "listen":
        return hearing.listen(Path(arguments.pop("sound")), **arguments)
    return hearing.transcribe(Path(arguments.pop("part")), **arguments)


if __name__ == "__main__":
    try:
        say(result=run(sys.argv[1], **json.loads(sys.argv[2])))
    except Fault as fault:
        say(code=fault.code, message=fault.message, is_outage=isinstance(fault, Outage))
