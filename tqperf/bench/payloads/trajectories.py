"""The fields and tags of a training step's trajectories. The data set's columns are those of verl's GSM8K example."""

from dataclasses import replace
from typing import Any

import numpy as np

from tqperf.bench.payloads.layout import (
    LOG_PROBABILITIES,
    MASK,
    REWARDS,
    TOKEN_IDS,
    Bits,
    Field,
    Lengths,
    numbers,
    objects,
    text,
    text_lengths,
)
from tqperf.suites.schema import TrainingStep

_IMAGE_VALUES = 3 * 224 * 224
_LETTERS_A_TOKEN = 4
_CHAT = [{"role": "user", "content": str}]
# What is no tensor, each with its bytes. Those that hold the prompt's text have that besides.
_OBJECTS: dict[str, tuple[Any, int]] = {
    "uid": (str, 36),
    "data_source": (str, 12),
    "ability": (str, 4),
    "prompt": (_CHAT, 0),
    "raw_prompt": (_CHAT, 0),
    "reward_model": ({"style": "rule", "ground_truth": str}, 4),
    "extra_info": ({"split": "train", "index": int, "answer": str, "question": str}, 256),
    "metrics": ({"generate_sequences": float, "num_preempted": int}, 16),
    "extra_fields": (
        {
            **dict.fromkeys(("global_steps", "min_global_steps", "max_global_steps"), int),
            "turn_scores": [],
            "tool_rewards": [],
            "reward_extra_info": {"acc": float},
        },
        32,
    ),
    **dict.fromkeys(("index", "num_turns", "global_steps", "session_id"), (int, 8)),
    **dict.fromkeys(("tools_kwargs", "interaction_kwargs", "mm_processor_kwargs", "multi_modal_inputs"), ({}, 0)),
}
_WITH_THE_PROMPT = ("prompt", "raw_prompt", "extra_info")


class Trajectories:
    def __init__(self, step: TrainingStep, seed: int) -> None:
        random, count = np.random.default_rng(seed), step.prompts * step.trajectories
        self._response = text_lengths(step.response_length, count, random)
        self._prompt = np.repeat(text_lengths(step.prompt_length, step.prompts, random), step.trajectories)
        self._whole = self._prompt + self._response
        self._images: list[Field] = []
        if step.images:
            values = np.full(count, step.images * _IMAGE_VALUES)
            self._images = [numbers("multi_modal_inputs", "dicts", "float32", values, step.images)]
        self._rollout = {each.name: each for each in (*self._tensors(), *self._objects(), *self._images)}
        self._single: dict[tuple[str, int], Field] = {}  # a large step has millions, and few that differ

    @property
    def rollout_names(self) -> list[str]:
        return list(self._rollout)

    def of_rollout(self, row: int) -> list[Field]:
        """What verl's agent loop writes of one trajectory."""
        keys = [(name, int(field.lengths[row])) for name, field in self._rollout.items()]
        for name, length in keys:
            if (name, length) not in self._single:
                self._single[name, length] = replace(self._rollout[name], lengths=np.array([length]))
        return [self._single[key] for key in keys]

    def tag(self, row: int) -> dict[str, Any]:
        prompt, response = int(self._prompt[row]), int(self._response[row])
        sizes = {"prompt_len": prompt, "response_len": response, "seq_len": prompt + response}
        return {"status": "success", **sizes, "global_steps": 1, "min_global_steps": 0, "max_global_steps": 0}

    def of_tokens(self, name: str, rows: slice) -> Field:
        """A float for each token of these trajectories."""
        return Field(name, "jagged", "float32", self._whole[rows], LOG_PROBABILITIES)

    def of_responses(self, name: str) -> Field:
        """A float for each token of every response."""
        return Field(name, "jagged", "float32", self._response, LOG_PROBABILITIES)

    def of_stream(self, rows: slice) -> list[Field]:
        """The few fields that a streaming job writes of a batch."""
        whole, response = self._whole[rows], self._response[rows]
        return [
            *(Field(name, "jagged", "int64", whole, TOKEN_IDS) for name in ("input_ids", "position_ids")),
            Field("attention_mask", "jagged", "int64", whole, MASK),
            Field("response_mask", "jagged", "int64", response, MASK),
            Field("rm_scores", "jagged", "float32", response, REWARDS),
            text("data_source", np.full(len(whole), 32)),
            *(replace(each, lengths=each.lengths[rows]) for each in self._images),
        ]

    def _tensors(self) -> list[Field]:
        """They are dense, since each trajectory is a batch of its own."""
        tensors: dict[str, tuple[str, Lengths, Bits]] = {
            "prompts": ("int64", self._prompt, TOKEN_IDS),
            "responses": ("int64", self._response, TOKEN_IDS),
            "input_ids": ("int64", self._whole, TOKEN_IDS),
            "position_ids": ("int64", self._whole, TOKEN_IDS),
            "response_mask": ("int64", self._response, MASK),
            "loss_mask": ("int64", self._response, MASK),
            "rollout_log_probs": ("float32", self._response, LOG_PROBABILITIES),
            "rm_scores": ("float32", self._response, REWARDS),
            "dummy_tensor": ("uint8", np.ones_like(self._prompt), MASK),
        }
        return [Field(name, "dense", *own) for name, own in tensors.items()]

    def _objects(self) -> list[Field]:
        letters, none = _LETTERS_A_TOKEN * self._prompt, np.zeros_like(self._prompt)
        return [
            objects(name, template, size + (letters if name in _WITH_THE_PROMPT else none))
            for name, (template, size) in _OBJECTS.items()
        ]
