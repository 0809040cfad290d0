import pytest


@pytest.fixture
def table_file(tmp_path):
    """Saves text, or a DataFrame in the format that the name says, and returns the path."""

    def save(content, name="t.csv"):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        elif name.endswith("parquet"):
            content.to_parquet(path, row_group_size=3)
        else:
            content.to_excel(path, index=False)
        return path

    return save
