"""What a run directory decided about its data."""

from dataclasses import replace
from typing import NamedTuple

from gequiv.config.data import DataConfig
from gequiv.datasets.columns.schema import Schema
from gequiv.store.run_directory.manifest import DataRecord
from gequiv.store.run_directory.splits import Split


class RecordedData(NamedTuple):
    config: DataConfig
    schema: Schema
    record: DataRecord
    split: Split | None

    def binding(self, data: DataConfig) -> DataConfig:
        """`data`, with the directory's choice of a split if it leaves that choice open."""
        is_open = data.split == "auto" and self.config.split in ("orbit", "stretches")
        return data.model_copy(update={"split": self.config.split}) if is_open else data

    def splits_as(self, data: DataConfig) -> bool:
        keys = {"split", "test", "validation", "seed"}
        return self.binding(data).model_dump(include=keys) == self.config.model_dump(include=keys)

    def spelling(self, schema: Schema) -> Schema:
        """`schema`, with its labels spelled as the directory's, if they are the same labels."""
        if not schema.has_columns_of(self.schema):
            return schema
        inputs, targets = self.schema.input_columns, self.schema.target_columns
        return replace(schema, input_columns=inputs, target_columns=targets)
