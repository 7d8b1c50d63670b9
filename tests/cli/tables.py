"""Made-up tables in the shapes of six well-known public ones, each with the way that its kind is saved."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

ROWS, TRAINING_ROWS = 80, 60


class Shape(NamedTuple):
    table: pd.DataFrame
    label: str
    write: Callable
    suffix: str
    flags: tuple = ()
    ignored: tuple = ()


def with_gaps(values, rng, share=0.15):
    return pd.Series(values).mask(rng.random(ROWS) < share)


def passengers(rng):
    sex, age = rng.choice(["male", "female"], ROWS), rng.integers(1, 140, ROWS) / 2
    table = {
        "PassengerId": np.arange(1, ROWS + 1),
        "Survived": 1 * ((sex == "female") + rng.normal(size=ROWS) / 2 > age / 70),
        "Name": [f'Family{i}, Mx. "Given" {i}' for i in range(ROWS)],
        "Sex": sex,
        "Age": with_gaps(age, rng),
        "Ticket": [f"{'PC ' * (i % 4 == 0)}{17000 + i}" for i in range(ROWS)],
        "Fare": rng.gamma(2, 15, ROWS).round(4),
        "Deck": with_gaps(rng.choice(list("ABC"), ROWS), rng, 0.75),
        "Embarked": with_gaps(rng.choice(list("SCQ"), ROWS), rng),
    }
    ignored = ("PassengerId", "Name", "Ticket")
    flags = ("--label", "Survived", "--ignore", ",".join(ignored))
    return Shape(
        pd.DataFrame(table), "Survived", lambda t, p: t.to_csv(p, index=False), ".csv", flags, ignored
    )


def birds(rng):
    kind = np.arange(ROWS) % 3
    table = {
        "species": np.array(["Adélie", "Chinstrap", "Gentoo"])[kind],
        "island": rng.choice(["North", "South Rock"], ROWS),
        "bill length": with_gaps((38 + 4 * kind + 3 * rng.normal(size=ROWS)).round(1), rng),
        "mass": with_gaps(3500 + 500 * kind + 25 * rng.integers(-20, 20, ROWS), rng),
        "sex": with_gaps(rng.choice(["male", "female"], ROWS), rng),
    }
    return Shape(
        pd.DataFrame(table), "species", lambda t, p: t.to_csv(p, na_rep="NA"), ".csv", ("--label", "species")
    )


def census(rng):
    hours, work = rng.integers(10, 70, ROWS), rng.choice(["Private", "State-gov", "Self-emp"], ROWS)
    table = {
        "age": rng.integers(17, 90, ROWS),
        "work": with_gaps(work, rng),
        "hours": hours,
        "country": with_gaps(rng.choice(["Here", "Outlying-(etc)"], ROWS), rng),
        "income": np.where(hours + 15 * (work == "Private") + 9 * rng.normal(size=ROWS) > 48, ">9K", "<=9K"),
    }

    def write(table, path):
        text = table.to_csv(index=False, header=False, na_rep="?").replace(",", ", ")
        is_test = path.stem == "test"
        path.write_text(
            "|1x3 Cross validator\n" * is_test + text.replace("\n", ".\n" if is_test else "\n") + "\n"
        )

    return Shape(pd.DataFrame(table), "income", write, ".data")


def wines(rng):
    alcohol, colour = rng.uniform(8, 14, ROWS).round(1), rng.choice(["red", "white"], ROWS)
    table = {
        "fixed acidity": rng.uniform(4, 12, ROWS).round(1),
        "density": rng.uniform(0.99, 1.01, ROWS).round(3),
        "colour": colour,
        "alcohol": alcohol,
        "quality": np.rint(alcohol / 2 + (colour == "red") + rng.normal(size=ROWS) / 2),
    }
    flags = ("--loss", "squared")
    return Shape(
        pd.DataFrame(table),
        "quality",
        lambda t, p: t.to_csv(p, sep=";", index=False, quoting=2),
        ".csv",
        flags,
    )


def grains(rng):
    area = rng.normal(9, 2, ROWS).round(3)
    table = {
        "Fläche (mm²)": with_gaps(area, rng),
        "Field": rng.choice(["east", "west"], ROWS),
        "Class": np.where(area + rng.normal(size=ROWS) > 9, "Beşni", "Keçimen"),
    }

    def write(table, path):
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["Made up."]}).to_excel(book, sheet_name="Notes", index=False)
            table.to_excel(book, sheet_name="Grains", index=False, startrow=2, startcol=1)
            book.sheets["Grains"]["A1"] = "Harvest 2024"

    return Shape(pd.DataFrame(table), "Class", write, ".xlsx")


def credits(rng):
    # Whole months would put a row exactly on the boundary, where either class is right.
    months, status = rng.uniform(6, 60, ROWS).round(2), rng.choice(["<0", "0<=X<200", "no checking"], ROWS)
    table = {
        "checking status": status,
        "duration": with_gaps(months, rng),
        "rate": rng.choice(list("123"), ROWS),
        "class": np.where(months + 20 * (status == "<0") + 9 * rng.normal(size=ROWS) > 40, "bad", "good"),
    }

    def write(table, path):
        lines = ["% Made up.", "@RELATION credit"]
        for name, cells in table.items():
            values = ", ".join(map(repr, cells.dropna().unique()))
            lines.append(
                f"@ATTRIBUTE\t{name!r}\t" + ("real" if cells.dtype.kind in "if" else f"{{ {values}}}")
            )
        rows = (
            ",".join("?" if pd.isna(cell) else repr(cell) for cell in row)
            for row in table.to_numpy().tolist()
        )
        path.write_text("\n".join([*lines, "@DATA", *rows]))

    return Shape(pd.DataFrame(table), "class", write, ".arff")


SHAPES = {make.__name__: make for make in (passengers, birds, census, wines, grains, credits)}
