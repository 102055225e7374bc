"""python -m benchmarks.old_text --model M: what old-text drafts save on a rewrite that changes one line.

Two servers, one with `--speculation off`, take turns on Zed's prompt for Sweep. A model that was not tuned for next
edits seldom makes one, so the edit here is to finish a half-typed line. Both must write the same one-line change.
"""

import argparse
import statistics
import time

import psutil

from benchmarks.report import gguf_of, print_table, processor
from copilot_server.analysis.next_edit import changes_between
from copilot_server.machine.hardware import usable_threads
from tests.support.server import Server

ORIGINAL = '''def summarise(orders, tax_rate, currency="EUR"):
    """Totals for each customer, the largest first."""
    totals = {}
    for order in orders:
        if order.cancelled or not order.lines:
            continue
        net = sum(line.price * line.count for line in order.lines)
        shipping = 0 if net > FREE_SHIPPING_FROM else order.carrier.fee
        gross = round((net + shipping) * (1 + tax_rate), 2)
        totals[order.customer] = totals.get(order.customer, 0) + gross
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    report = Report(title="Sales by customer", currency=currency)
    for position, (customer, amount) in enumerate(ranked, start=1):
        report.add_row(position, customer.name, f"{amount:,.2f}")
    logger.info("summarised %d orders", len(orders))
    return report
'''
CURRENT = ORIGINAL.replace("tax_rate), 2)", "ta")


def _rewrite(server: Server, path: str) -> tuple[dict, dict[str, float]]:
    """The reply, and its costs. The prompt is computed first, so that its last pass hides no draft."""
    windows = f"<|file_sep|>original/{path}\n{ORIGINAL}<|file_sep|>current/{path}\n{CURRENT}"
    prompt, process = f"{windows}<|file_sep|>updated/{path}\n", psutil.Process(server.process.pid)
    started = time.perf_counter()
    server.complete(prompt=prompt, max_tokens=1)
    prefilled, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    reply = server.complete(prompt=prompt, max_tokens=300, stop="```")
    ended, cpu = time.perf_counter(), sum(process.cpu_times()[:2]) - cpu
    return reply, {"rewrite, s": ended - prefilled, "its CPU time, s": cpu, "with a cold prompt, s": ended - started}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.old_text", description=__doc__)
    parser.add_argument("--model", required=True, help="of the Qwen2.5-Coder family")
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model = gguf_of(options.model)
    flags = ("--model", model, "--threads", options.threads)
    print(f"{model.name}, {options.threads} threads of {processor()}")
    costs: dict[str, list[dict[str, float]]] = {"plain": [], "old-text drafts": []}
    with Server(*flags, "--speculation", "off") as plain, Server(*flags) as drafting:
        for index in range(options.rounds):
            texts = set()
            for server, spent in zip((plain, drafting), costs.values(), strict=True):
                reply, cost = _rewrite(server, f"shop{index}/orders.py")
                spent.append(cost)
                texts.add(reply["choices"][0]["text"])
            if len(texts) > 1:
                raise SystemExit("error: the drafts changed the text")
            if [change.before.count("\n") for change in changes_between("", CURRENT, texts.pop())] != [1]:
                raise SystemExit("error: this model did not change just one line")
    rows = {name: {key: statistics.median(c[key] for c in spent) for key in spent[0]} for name, spent in costs.items()}
    print_table(rows | {"speed-up": {key: slow / rows["old-text drafts"][key] for key, slow in rows["plain"].items()}})
    usage, timings = reply["usage"], reply["timings"]
    print(f"\nThe same text: {usage['completion_tokens']} tokens, after a prompt of {usage['prompt_tokens']}.", end=" ")
    print(f"{timings['accepted_tokens']} of {timings['drafted_tokens']} drafted tokens held.")


if __name__ == "__main__":
    main()
