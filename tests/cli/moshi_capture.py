"""Writes moshi.cpp captures. numpy computes the values, and its views stand for ggml's."""

import json

import numpy as np

TYPES = {"float32": "f32", "float16": "f16", "int32": "i32"}


def parameter_text(value):
    if isinstance(value, list):
        return "[" + ",".join(map(parameter_text, value)) + "]"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value)


class Node:
    def __init__(self, number, op, sources, parameters, values, name, group):
        # Ids fall, so that their order is not the order of execution.
        self.id = str(900000 - number)
        self.caller = f"model.h:{number}:operator[]"
        self.op, self.sources, self.parameters, self.name, self.group = op, sources, parameters, name, group
        self.values = values
        self.before = values.copy()
        self.has_payload = True


class Capture:
    def __init__(self):
        self.nodes = []
        self.groups = {}
        self.group = "0"

    def open_group(self, name):
        group = str(len(self.groups) + 1)
        self.groups[group] = (name, self.group)
        self.group = group

    def add(self, op, sources, parameters, values, name=""):
        if values.dtype.name not in TYPES:
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
        self.nodes.append(Node(len(self.nodes), op, sources, parameters, values, name, self.group))
        return self.nodes[-1]

    def leaf(self, values):
        return self.add("new_tensor", [], None, values)

    def write(self, path):
        payloads = b""
        records = []
        for node in sorted(self.nodes, key=lambda node: (node.op != "new_tensor", node.id)):
            is_leaf = node.op == "new_tensor"
            payload = (node.before if is_leaf else node.values).tobytes() if node.has_payload else b""
            shape = [*node.values.shape[::-1], 1, 1, 1, 1][: node.values.ndim if is_leaf else 4]
            data = [TYPES[node.values.dtype.name], shape, len(payloads) if payload else 0, len(payload)]
            payloads += payload
            fields = map(parameter_text, [node.op, [source.id for source in node.sources], node.parameters, data])
            records.append(f'"{node.id}":[{",".join(fields)},"{node.name}","{node.group}","{node.caller}"]')
        groups = [
            f'"{group}":["{name}","{parent}",{json.dumps([node.id for node in self.nodes if node.group == group])},'
            f"{json.dumps([child for child, (_, above) in self.groups.items() if above == group])}]"
            for group, (name, parent) in self.groups.items()
        ]
        used = {source.id for node in self.nodes for source in node.sources}
        roots = json.dumps([node.id for node in self.nodes if node.id not in used])
        tensors = ",\n".join(records)
        path.write_text(
            f'{{"tensor":{{\n{tensors}}},\n"groups":{{{",".join(groups)}}},\n'
            f'"forward_expand":{roots},\n"nbytes":{len(payloads)}}}'
        )
        path.with_suffix(".tensors").write_bytes(payloads)
        return path
