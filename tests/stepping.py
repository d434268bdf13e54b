"""Steps one job by hand."""

from dllm_tts.diffusion.loop import step


def advance(job):
    (events,) = step([job])
    if job.error:
        raise job.error
    return events
