import pytest

from ontick.events.schedule_words import cron_words
from ontick.services.web.console.wording import duration, with_commands


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("", "Manual only"),
        ("0 0 L * *", "Invalid schedule"),
        ("* * * * *", "Every minute"),
        ("*/15 * * * *", "Every 15 minutes"),
        ("*/25 * * * *", "Every hour at :00, :25 and :50"),
        ("@hourly", "Every hour"),
        ("5 */6 * * *", "Every 6 hours at :05 UTC"),
        ("0 2,14 * * *", "Daily at 02:00 and 14:00 UTC"),
        ("*/5 9-17 * * 1-5", "Every 5 minutes from 09:00 to 17:55 UTC, on Monday to Friday"),
        ("0 1,5,9,11 * * *", "Daily at 01:00, 05:00, 09:00 and 11:00 UTC"),
        ("*/30 1,5,9-12 * * *", "Every 30 minutes in hours 1, 5 and 9 to 12 UTC"),
        ("0 8 * * sat,sun", "On Saturday and Sunday at 08:00 UTC"),
        ("@yearly", "On the 1st in January at 00:00 UTC"),
        ("0 0 * 6-8 *", "Every day in June to August at 00:00 UTC"),
        # Vixie's rule: either day field, unless one starts with a star.
        ("0 0 13 * fri", "On the 13th, and on Friday at 00:00 UTC"),
        ("0 0 1-31 * fri", "Daily at 00:00 UTC"),
        ("0 0 */21 * mon,tue", "On the 1st and 22nd if it is Monday or Tuesday at 00:00 UTC"),
    ],
)
def test_cron_in_words(cron, words):
    assert cron_words(cron) == words


def test_durations():
    seconds = (0, 0.012, 4.26, 59.99, 61, 3600, 3661, 100 * 3600)
    words = ["0 s", "12 ms", "4.3 s", "1 min", "1 min 1 s", "1 h", "1 h 1 min", "100 h"]
    assert [*map(duration, seconds)] == words


def test_only_a_suggested_command_becomes_markup():
    assert with_commands("<b> in `col`; try `ontick run <i>`") == (
        "&lt;b&gt; in `col`; try <code>ontick run &lt;i&gt;</code>"
    )
