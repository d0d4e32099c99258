"""Capture the transaction of a service whose member signs with a passkey (H4).

A passkey signs in a later HTTP request, so its transaction is neither saved nor sent.
"""

from collections.abc import Callable

from council.services.transaction import Transaction
lazy from council.signing.passkeys import PasskeySigner


class _DeferredTransactionError(Exception):
    def __init__(self, transaction: Transaction) -> None:
        super().__init__("A passkey signs only through `capture_transaction`.")
        self.transaction = transaction


def defer_if_passkey(transaction: Transaction) -> None:
    """If a passkey signs `transaction`, unwind its service to `capture_transaction`."""
    if not transaction.signer.is_in_process and isinstance(transaction.signer, PasskeySigner):
        raise _DeferredTransactionError(transaction)


def capture_transaction(call_service: Callable[[], object]) -> Transaction | None:
    """Return the first transaction that `call_service` builds, or None if it builds none."""
    try:
        call_service()
    except _DeferredTransactionError as deferral:
        return deferral.transaction
    return None
