"""Write us-growth.csv from the US macroeconomic figures that come with statsmodels."""

from pathlib import Path

from statsmodels.datasets import macrodata

figures = macrodata.load_pandas().data
table = figures.assign(
    quarter=[f"{y:.0f}Q{q:.0f}" for y, q in zip(figures.year, figures.quarter, strict=True)],
    gdp_growth=(100 * figures.realgdp.pct_change()).round(2),
    unemployment_change=figures.unemp.diff().round(1),
)[["quarter", "gdp_growth", "unemployment_change"]]
table.dropna().to_csv(Path(__file__).with_name("us-growth.csv"), index=False, lineterminator="\n")
