"""Allocates through numpy: large arrays, many small ones, and a table that it keeps."""

import numpy as np


def smooth_grid(grid: np.ndarray) -> np.ndarray:
    return (grid + np.roll(grid, 1, 0) + np.roll(grid, 1, 1)) / 3


def summarize_rows(grid: np.ndarray) -> list[np.ndarray]:
    return [np.sort(row[:200] * 2)[::2].copy() for row in grid]


def main() -> None:
    grid = np.random.default_rng(1).random((1500, 1500))
    summaries = []
    for _ in range(25):
        grid = smooth_grid(grid)
        summaries += summarize_rows(grid)


main()
