"""Fetch the speech model if this machine lacks it. As a transfer, that holds no encode up."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.log import log
from reelq.settings import settings
from reelq.speech import calls
from reelq.workflow.output import MODEL_SHARE
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    logged = set()

    def report(share: float) -> None:
        job.work = MODEL_SHARE * share
        if (percent := 10 * int(10 * share)) not in logged:
            logged.add(percent)
            log.info("fetching the speech model", model=settings().speech_model, percent=percent)

    calls.fetch(report)
    return StepResult()
