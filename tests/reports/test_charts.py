from xml.etree import ElementTree

import numpy as np
import pytest

from cogfuse.report.charts import Band, Chart, Charts, Line
from tests.reports.reading import SVG, words_of


def drawn(*charts):
    return ElementTree.fromstring(Charts(charts, "Year", guide=2021).svg)


def read_off(svg):
    """The first line's values, as a reader would take them from the ticks."""
    places = np.array([point.split(",") for point in next(svg.iter(f"{SVG}polyline")).get("points").split()], float)
    values = []
    for axis, side, along in zip(svg.iterfind(f".//{SVG}g[@class='axis']"), "xy", places.T, strict=True):
        ticks = [(float(t.get(side)), float(t.text.replace("\N{MINUS SIGN}", "-"))) for t in axis if not t.get("class")]
        values.append(np.polyval(np.polyfit(*np.transpose(ticks), 1), along))
    return values


@pytest.mark.parametrize("values", [[29, 27, 21], [0.0041, 0.0039, 0.0032], [-1.5, 0.2, 0.1], [1.2e6, 1.1e6, 9e5]])
def test_values_can_be_read_back_from_the_axes(values):
    years = np.array([2020, 2021.5, 2024, 2026])
    x, y = read_off(drawn(Chart("Score", [Line("Forecast", years, np.insert(np.array(values, float), 1, np.nan))])))
    np.testing.assert_allclose(x, years[[0, 2, 3]], atol=0.02)
    np.testing.assert_allclose(y, values, atol=0.003 * np.ptp(values))


@pytest.mark.parametrize("value", [0, 30, 0.004])
def test_a_single_value_gets_an_axis_around_it(value):
    x, y = read_off(drawn(Chart("Score", [Line("Forecast", np.array([2021.0]), np.array([value], float))])))
    np.testing.assert_allclose([*x, *y], [2021, value], rtol=1e-3, atol=1e-3 * (not value))


def test_labels_stay_text_and_the_legend_names_each_thing_once():
    years, values = np.array([2020.0, 2022]), np.array([1.0, 2])
    parts = [Line("Forecast", years, values)], [Band("90% interval", years, values - 1, values + 1, "blue", 0.1)]
    words = words_of(drawn(Chart("</text><b>&\x01", *parts), Chart("Other", *parts)))
    assert "</text><b>&" in words
    assert (words.count("Forecast"), words.count("90% interval")) == (1, 1)
