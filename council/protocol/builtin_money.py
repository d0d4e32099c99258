"""The changed lines that are evidence for the built-in class `money` (P5).

Each expression has only bounded repetitions, so matching is linear.
"""

from council.protocol.builtin_classes import has_payment_name, is_interface_path
from council.protocol.file_diff import FileDiff, search_patterns

MAX_PAYMENT_FILE_LINES = 200
"""Up to this length, every line of a file that calls a provider is payment code."""
CONTEXT_LINES = 15
"""In a longer file or a user interface, how far payment code extends from the call."""

_CALL_PATTERNS = (
    r"stripe(?:_?client)?\s{0,40}(?:\.|::|\(\)\.|->)(?:v1\.)?(?:checkout|charge|payment|refund|payout"
    r"|transfer|subscription|invoice|price|plan|product|coupon|customer|billing|webhook)"
    r"[\w.:>-]{0,40}?(?:create|update|modify|cancel|del|construct_?event)",
    r"stripe\.\w{1,40}params\{",
    r"api\.stripe\.com",
    r"transaction\.(?:sale|refund)\(",
    r"paypal(?:\.|::)(?:orders|payment|payout|subscription)",
    r"redirecttocheckout",
    r"checkout\.open\(",
    r"launchbillingflow\(",
    r"\.(?:charge|refund|purchase|purchasepackage)!?\(",
)
_TIER = r"(?:free|trial|paid|pro|premium|plus|basic|starter|business|enterprise)(?![a-z])"
_ASSIGNMENT = r"[\"']?\]? {0,20}(?::=|=>|[:=]) {0,20}"
_PRICE_PATTERNS = (
    r"stripe[\w.:]{0,40}(?:price|plan)_?id",
    r"stripe_price",
    r"price_1[a-z0-9]{20}",
    *(
        rf"{name}\w{{0,20}}{_ASSIGNMENT}(?:decimal\()?[\"']?[$€£]?(?:[1-9]|0\.\d{{0,4}}[1-9])"
        for name in ("price", "unit_amount", "_cents", r"fees?(?![a-z])", "tax_?rate", "discount")
    ),
    *(
        rf"{symbol}\d[\d.,]{{0,8}} ?(?:/ ?|per |a )(?:mo|month|yr|year|user|seat)\b"
        for symbol in (r"\$", "€", "£")
    ),
)
_ARITHMETIC_PATTERNS = tuple(
    rf"{name}(?:_?(?:amount|cents|rate|percent))?\)? (?:\*|[-+*]=) "
    for name in ("price", "fee", r"tax(?<!syntax)", "discount", "subtotal", "credits")
)
_PLAN_PATTERNS = (
    *(
        rf"{name}(?:_?(?:id|name|type)|\.(?:id|name|type|slug))?[\"']?\)? ?(?:[!=]==?|=>|[:=]) ?"
        rf"[\"':]{_TIER}"
        for name in ("plan", "tier", "subscription")
    ),
    rf"plan(?:s|type)?(?:\.|::|_){_TIER}",
    r"plan [^\n]{0,40}default[ (]{1,2}[\"']" + _TIER,
    r"plans?[_.]?(?:limit|quota|max|feature)",
    *(rf"{tier}_?(?:plan|tier)(?![a-z])" for tier in ("free", "paid", "premium")),
)
_TRIAL_PATTERNS = (
    rf"trial(?<![a-z]trial)_?(?:days|period|length|duration)\w{{0,10}}{_ASSIGNMENT}\d",
)
# These count only on a line with a condition: elsewhere they pass the status on.
_ENTITLEMENT_PATTERNS = (
    r"is_?(?:premium|paid|paying|pro|trialing|on_?trial)\b",
    r"has_?(?:active_?|valid_?)?(?:subscription|paid|premium)",
    r"billing_?enabled",
    r"\.(?:premium|paid|trialing|on_trial)\?",
)
# These tell a purchase from a git checkout, and a paid subscription from a subscription to events.
_MONEY_TERMS = (
    *("amount", "pric", "charge", "refund", "pay(?!load)", "paid", "currenc", "discount", "bill"),
    *("coupon", "invoic", "donat", "purchas", "stripe", "cents", r"(?:tax|fee)(?<!syntax)(?!d)"),
)
_LINE_PATTERNS = (*_PRICE_PATTERNS, *_TRIAL_PATTERNS, *_PLAN_PATTERNS)


def has_money_evidence(diff: FileDiff) -> bool:
    """Return whether `diff` changes a price, what a plan grants, or how a payment is made."""
    is_interface = is_interface_path(diff.path)
    whole_text = f"{diff.text}\n{diff.removed_text}"
    has_call = search_patterns(_CALL_PATTERNS, whole_text)
    if not is_interface and (
        (has_call and len(diff.lines) <= MAX_PAYMENT_FILE_LINES)
        or (
            has_payment_name(diff.path)
            and search_patterns(_MONEY_TERMS, f"{diff.path}\n{whole_text}")
        )
    ):
        return not diff.is_cosmetic
    # The search of the raw text excludes most files before their lines are normalized.
    if not (has_call or _has_money_line(diff.changed_text, is_interface)) or diff.is_cosmetic:
        return False
    return _has_money_line(diff.code_diff.changed_text, is_interface) or (
        has_call and search_patterns(_CALL_PATTERNS, _join_context(diff.code_diff))
    )


def _has_money_line(text: str, is_interface: bool) -> bool:
    if search_patterns(_LINE_PATTERNS, text):
        return True
    if is_interface:  # It computes totals and checks the status only to display them.
        return False
    if search_patterns(_ENTITLEMENT_PATTERNS, text):
        conditions = (line for line in text.split("\n") if "if " in line or "unless " in line)
        if search_patterns(_ENTITLEMENT_PATTERNS, "\n".join(conditions)):
            return True
    return search_patterns(_ARITHMETIC_PATTERNS, text)


def _join_context(diff: FileDiff) -> str:
    """Return the changed lines of `diff`, with `CONTEXT_LINES` before and after each."""
    context: list[str] = []
    for lines, text in ((diff.lines, diff.added_text), (diff.old_versions[0], diff.removed_text)):
        # A line such as `}` occurs throughout a file, so it does not locate a change.
        changed = {line for line in text.split("\n") if line.strip("{}()[];, ") not in ("", "end")}
        end = 0
        for index, line in enumerate(lines):
            if line in changed:
                context += lines[max(end, index - CONTEXT_LINES) : index + CONTEXT_LINES + 1]
                end = index + CONTEXT_LINES + 1
    return "\n".join(context)
