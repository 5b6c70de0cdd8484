#!/usr/bin/env python3
"""Regenerate src/provider/catalog.json from models.dev.

Usage: scripts/update_catalog.py [a saved copy of api.json]
"""

import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

SOURCE = "https://models.dev/api.json"
CATALOG = Path(__file__).parent.parent / "src/provider/catalog.json"
# rouse's name for each provider, and that of models.dev.
PROVIDERS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google", "deepseek": "deepseek"}
PRICES = ("input", "output", "cache_read", "cache_write")
NEWEST = 28
# Models that models.dev may not list yet. Its own entries replace these.
FALLBACKS = {
    "openai/gpt-6.2-sol": (272_000, 128_000, {"input": 2, "output": 10, "cache_read": 0.1}),
    "openai/gpt-6.3-astra": (272_000, 128_000, {"input": 8, "output": 40, "cache_read": 0.4}),
}


def is_for_coding(model: dict[str, Any]) -> bool:
    outputs = model.get("modalities", {}).get("output")
    return bool(model.get("tool_call")) and outputs == ["text"] and "cost" in model and model.get("status") != "deprecated"


def extract(model: dict[str, Any]) -> dict[str, Any]:
    limit = model["limit"]
    return {
        "context": int(limit.get("input", limit["context"])),
        "output": int(limit["output"]),
        "reasoning": model["reasoning"],
        "cost": {price: model["cost"][price] for price in PRICES if price in model["cost"]},
    }


def main() -> None:
    request = urllib.request.Request(SOURCE, headers={"User-Agent": "rouse"})
    everything = json.loads(Path(sys.argv[1]).read_bytes() if sys.argv[1:] else urllib.request.urlopen(request).read())
    catalog = {
        name: {"context": context, "output": output, "reasoning": True, "cost": cost}
        for name, (context, output, cost) in FALLBACKS.items()
    }
    for ours, theirs in PROVIDERS.items():
        models = sorted(everything[theirs]["models"].values(), key=lambda model: model["release_date"], reverse=True)
        for model in [model for model in models if is_for_coding(model)][:NEWEST]:
            catalog[f"{ours}/{model['id']}"] = extract(model)
    lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in catalog.items()]
    CATALOG.write_text("{\n" + ",\n".join(sorted(lines)) + "\n}\n")


if __name__ == "__main__":
    main()
