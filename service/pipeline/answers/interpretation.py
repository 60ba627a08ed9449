"""Decides what an answer means. A selection needs positive evidence, and doubt asks again."""

from collections.abc import Set
from dataclasses import replace

from callrouter.service.pipeline.answers.classifier import (
    NEW_REQUEST,
    UNCLEAR,
    ParsedAnswer,
    predict_answer,
)
from callrouter.service.pipeline.answers.features import AnswerEvidence
from callrouter.service.pipeline.nlu.signals import Emergency
from callrouter.service.pipeline.routing_rules import RoutingPlan


def interpret_answer(
    evidence: AnswerEvidence, plan: RoutingPlan, emergency: Emergency
) -> ParsedAnswer:
    """Return the meaning of `evidence`, which never accepts one of its `negated_ids`.

    `plan` routes the same utterance as a new request, and `emergency` is what it may report.
    """
    answer = _classify_answer(evidence, plan, emergency)
    accepted_indices = {answer.option_index, answer.additional_option_index} - {None}
    if any(
        index in accepted_indices and id in evidence.negated_ids
        for index, id in enumerate(evidence.presented_ids)
    ):
        return UNCLEAR
    return replace(answer, negated_ids=evidence.negated_ids)


def apply_negation(plan: RoutingPlan, negated_ids: Set[str], priority_ids: Set[str]) -> RoutingPlan:
    """Return `plan` without `negated_ids` as runners-up, and ask before it acts on one of them.

    A certain emergency is transferred regardless.
    """
    if not negated_ids:
        return plan
    if plan.closed_id in negated_ids:
        return plan.reject_call("unsure")
    plan = plan.remove_options(negated_ids - {*plan.option_ids[:1], *plan.required_ids})
    if plan.action != "route" or (top_id := plan.option_ids[0]) not in negated_ids:
        return plan
    return plan if plan.is_forced and top_id in priority_ids else plan.require_option(top_id)


def _classify_answer(
    evidence: AnswerEvidence, plan: RoutingPlan, emergency: Emergency
) -> ParsedAnswer:
    """Return the classifier's answer, unless an emergency or a pinned phrase outranks it."""
    top_id, presented_ids = plan.option_ids[0], evidence.presented_ids
    urgent_id = emergency.destination_id
    if plan.is_forced and (top_id == urgent_id or top_id not in evidence.negated_ids):
        if top_id in presented_ids and top_id not in evidence.negated_ids:
            return ParsedAnswer("option", presented_ids.index(top_id))
        return NEW_REQUEST
    is_urgent = emergency.is_life_threat or urgent_id is not None
    if is_urgent and urgent_id not in presented_ids and evidence.resembles_request:
        return NEW_REQUEST
    answer = predict_answer(evidence)
    if emergency.is_life_threat and answer.option_index is None and evidence.resembles_request:
        return NEW_REQUEST
    has_no_new_topic = (
        plan.action == "reject"
        or [top_id] == list(presented_ids)
        or (evidence.is_only_refusal and top_id in evidence.negated_ids and not is_urgent)
    )
    if not answer.is_new_request or not has_no_new_topic:
        return answer
    if answer.additional_option_index is not None:
        return ParsedAnswer("option", answer.additional_option_index)
    return replace(answer, is_new_request=False) if answer.answer_type == "refusal" else UNCLEAR
