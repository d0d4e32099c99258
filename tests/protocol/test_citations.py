"""Which lines of a charter can be cited, and by which quotations (O1)."""

import pytest

from council.protocol import citations
from council.protocol.charter_input import check_charter
from tests.support.record import expect_error

JAPANESE = """# 憲章

- 元に戻せる[変更](changes.md)を優先する。
- 顧客のデータを
  削除してはならない。
"""
COMMENTED = """<!--
Sync report

Version: 2
-->
<div align="center">
Be kind. <!-- Reword this. -->
</div>

# Rules <!-- omit from toc -->

- Keep the logs.
  <!-- Example: for a year. -->
"""


def test_o1_comments_and_tags_are_not_citable():
    lines = citations.list_charter_lines(COMMENTED)
    assert [line.text for line in lines] == ["Be kind.", "Rules", "Keep the logs."]
    with expect_error("unknown-line"):
        citations.find_cited_line(COMMENTED, "Sync report")


def test_o1_replay_still_accepts_an_objection_that_cited_a_comment():
    assert citations.contains_line(COMMENTED, "Sync report")


def test_o1_a_charter_of_only_comments_is_refused_but_citable_once_sealed():
    with expect_error("empty"):
        check_charter("<!-- Be kind. -->\n")
    assert citations.find_cited_line("<!-- Be kind. -->\n", "Be kind").id == "top.1"


@pytest.mark.parametrize(
    ("charter", "quotation", "expected_id"),
    [
        (JAPANESE, "戻せる変更を優先", "憲章.1"),
        (JAPANESE, "「データを削除してはならない」", "憲章.2"),
        ("- 不得删除客户数据。\n- 保留日志。\n", "删除客户", "top.1"),
        ("- ห้ามลบข้อมูลของลูกค้า\n", "ลบข้อมูล", "top.1"),
        ("- Respect [the owner](owner.md)'s [veto](veto.md)es.\n", "Respect the owner", "top.1"),
    ],
)
def test_o1_a_partial_quotation_selects_a_line_that_replay_accepts(charter, quotation, expected_id):
    line = citations.find_cited_line(charter, quotation)
    assert line.id == expected_id
    assert citations.contains_line(charter, line.text)


def test_o1_part_of_an_english_word_is_no_quotation():
    with expect_error("unknown-line"):
        citations.find_cited_line(COMMENTED, "eep the log")


def test_s3_a_japanese_paraphrase_is_matched_to_the_nearest_line():
    assert citations.find_nearest_line(JAPANESE, "顧客データの削除は禁止").id == "憲章.2"
    assert citations.find_nearest_line(JAPANESE, "予算を超えている") is None
