"""The excerpts that accompany a diff (S5)."""

import re

from council.review.related_code import find_related_code

DIFF = "diff a/settings.py b/settings.py\n@@ -1 +1 @@\n-KEEP_DAYS = 30\n+KEEP_DAYS = 0\n"


def build_texts(use_numbers, line_count):
    lines = (
        "run(KEEP_DAYS)" if number in use_numbers else "pass" for number in range(1, line_count + 1)
    )
    return {"settings.py": "KEEP_DAYS = 0\n", "job.py": "\n".join(lines)}


def test_s5_overlapping_excerpts_are_merged_in_order_and_each_gap_is_marked():
    related = find_related_code(build_texts({10, 13, 16, 40}, 60), DIFF, 5_000)
    assert [line.split()[0] for line in related.split("\n")] == [
        "in",
        *map(str, range(5, 22)),
        "[lines",
        *map(str, range(35, 46)),
    ]


def test_s5_an_excerpt_does_not_repeat_lines_of_the_diff():
    texts = {"a.py": "def run():\n    log(max_size)\n    max_size = 2\n    log(max_size)\n"}
    diff = "diff a/a.py b/a.py\n@@ -3 +3 @@\n-    max_size = 1\n+    max_size = 2\n"
    assert find_related_code(texts, diff, 5_000) == (
        "in a.py\n1 def run():\n2     log(max_size)\n[lines omitted]\n4     log(max_size)"
    )


def test_s5_the_uses_that_do_not_fit_are_counted():
    related = find_related_code(build_texts(range(10, 200, 20), 200), DIFF, 500)
    note, excerpts = related.split("\n", 1)
    omitted_count = int(re.fullmatch(r"Lines not shown also mention: KEEP_DAYS \((\d+)\)", note)[1])
    assert omitted_count + excerpts.count("KEEP_DAYS") == 10
    assert 0 < len(excerpts) <= 500


def test_s5_a_name_with_too_many_uses_is_still_reported():
    related = find_related_code(build_texts(range(100), 100), DIFF, 5_000)
    assert related == "Lines not shown also mention: KEEP_DAYS (over 40)"
