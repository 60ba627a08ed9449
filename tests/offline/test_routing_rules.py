"""Properties of the routing rules, over generated rankings, signals and call states."""

from hypothesis import given, settings
from hypothesis import strategies as st

from callrouter.service.pipeline.nlu.signals import Emergency, Signals
from callrouter.service.pipeline.routing_rules import (
    CALL_RULES,
    REQUEST_RULES,
    RoutingPlan,
    RuleContext,
    apply_rules,
    build_decision,
)

IDS = ("a", "b", "c", "d", "e")
ID_SETS = st.frozensets(st.sampled_from(IDS))


def optional_member(ids):
    return st.sampled_from([None, *sorted(ids)])


@st.composite
def rule_contexts(draw):
    odds = sorted(draw(st.lists(st.floats(1e-3, 1e3), min_size=5, max_size=5)), reverse=True)
    priority_ids, closed_ids = draw(ID_SETS), draw(ID_SETS)
    urgent_id = draw(optional_member(priority_ids))
    system_intent = draw(optional_member({"vague", "person"}))
    alternative_id = draw(optional_member(set(IDS) - closed_ids))
    is_covered = bool(urgent_id) and draw(st.booleans())
    emergency = Emergency(
        urgent_id,
        is_nearest=draw(st.booleans()),
        is_covered=is_covered,
        is_certain=is_covered and draw(st.booleans()),
        is_life_threat=draw(st.booleans()),
    )
    signals = Signals(
        emergency,
        pinned_id=draw(optional_member(IDS)),
        negated_ids=draw(ID_SETS),
        system_intent=system_intent,
        system_intent_id=system_intent and draw(optional_member(IDS)),
    )
    return RuleContext(
        {id: value / sum(odds) for id, value in zip(IDS, odds, strict=True)},
        signals,
        priority_ids,
        closed_ids,
        lambda _: alternative_id,
        refused_ids=draw(ID_SETS),
        unrelated_ids=draw(ID_SETS),
        confirmed_id=draw(optional_member(IDS)),
        is_distorted=draw(st.booleans()),
    )


@settings(max_examples=300)
@given(
    rule_contexts(),
    st.sampled_from(
        [RoutingPlan("offer", IDS), RoutingPlan("route", IDS), RoutingPlan("reject", IDS, "unsure")]
    ),
    st.integers(1, 4),
)
def test_rules_change_action_and_order_but_no_probability(context, initial_plan, k):
    expected = dict(context.probabilities)
    plan = apply_rules(initial_plan, [*REQUEST_RULES, *CALL_RULES], context)
    decision = build_decision(plan, context, k, lambda probabilities: 1)
    ids = [option.destination for option in decision.options]

    assert [option.probability for option in decision.options] == [expected[id] for id in ids]
    assert decision.confidence == (expected[ids[0]] if ids else 0)
    assert len(set(ids)) == len(ids) <= k
    assert context.closed_ids.isdisjoint(ids)
    assert (decision.prompt_option_count > 0) == (decision.action == "offer")
    assert (decision.reason is not None) == (decision.action == "reject")
    if decision.action == "offer":
        assert context.refused_ids.isdisjoint(ids)
    if context.signals.emergency.is_life_threat and decision.reason != "emergency":
        assert ids[0] in context.priority_ids
        assert decision.action == "route" or decision.prompt_option_count == 1
    if decision.action == "route":
        signals = context.signals
        forced_ids = signals.pinned_id, signals.urgent_id, signals.system_intent_id
        assert ids[0] in (forced_ids if plan.is_forced else IDS[:1])
        assert not context.is_distorted
