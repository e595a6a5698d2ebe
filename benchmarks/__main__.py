import argparse
import importlib

SECTIONS = [
    "mple",
    "nuts",
    "true",
    "gibbs",
    "likelihood",
    "flexible",
    "scale",
    "files",
    "interrupts",
    "matrix",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time pgmdep beside its peers.")
    parser.add_argument(
        "sections", nargs="*", metavar="section", help=f"any of {', '.join(SECTIONS)}; all by default"
    )
    for section in parser.parse_args().sections or SECTIONS:
        importlib.import_module(f"benchmarks.{section}").run()
