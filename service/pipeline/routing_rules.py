"""The routing rules, which set the action and the order of the options.

A rule maps one `RoutingPlan` to another. A plan holds destination ids and no probabilities, so no
rule can change one: `build_decision` reads them from the ranking.
"""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from callrouter.learner.trial import Decision, DecisionAction, Option, Reason
from callrouter.service.pipeline.nlu.signals import Signals

_MIN_RUNNER_UP_SHARE = 0.08
"""After a refusal, an option with less of the remaining probability is not worth a question."""
_CLOSED_ODDS = 2
"""The odds over all open destinations at which a caller is told that the first is closed."""


@dataclass(frozen=True)
class RoutingPlan:
    action: DecisionAction
    option_ids: tuple[str, ...]
    reason: Reason | None = None
    weight: float = 1.0
    """The sampling weight of the call. 0 excludes it from calibration."""
    required_ids: tuple[str, ...] = ()
    """Options that are presented whatever their probability, most important first."""
    is_forced: bool = False
    """Whether a rule, and not the learner, chose to route to the first option."""
    closed_id: str | None = None
    """With the reason `closed`, the destination that the caller asked for."""
    alternative_id: str | None = None
    """The open destination that replaces `closed_id`."""

    def require_option(self, id: str, index: int = 0) -> "RoutingPlan":
        """Return an offer that presents `id` at `index` or earlier."""
        if self.action == "reject" or id in self.option_ids[:1]:
            index = 0
        others = [other for other in self.option_ids if other != id]
        option_ids = (*others[:index], id, *others[index:])
        return RoutingPlan("offer", option_ids, required_ids=(id, *self.required_ids))

    def force_route(self, id: str) -> "RoutingPlan":
        """Return a transfer to `id`. The learner did not choose it, so its `weight` is 0."""
        return RoutingPlan("route", self.require_option(id).option_ids, weight=0.0, is_forced=True)

    def reject_call(self, reason: Reason) -> "RoutingPlan":
        return RoutingPlan("reject", self.option_ids, reason)

    def remove_options(self, ids: Collection[str]) -> "RoutingPlan":
        """Return the plan without `ids`. A transfer to one of them becomes an offer of the rest."""
        option_ids = tuple(id for id in self.option_ids if id not in ids)
        if not option_ids:
            return RoutingPlan("reject", (), self.reason or "unsure")
        if self.action == "route" and option_ids[0] != self.option_ids[0]:
            return RoutingPlan("offer", option_ids)
        required_ids = tuple(id for id in self.required_ids if id not in ids)
        return replace(self, option_ids=option_ids, required_ids=required_ids)


@dataclass(frozen=True)
class RuleContext:
    """What the rules read."""

    probabilities: Mapping[str, float]
    signals: Signals
    priority_ids: Set[str]
    closed_ids: Set[str]
    find_alternative: Callable[[str], str | None]
    """Returns the open destination that replaces a closed one."""
    refused_ids: Set[str] = frozenset()
    """The destinations that the caller refused in earlier turns or in this answer."""
    unrelated_ids: Set[str] = frozenset()
    """If the request repeats a refused one, the destinations whose examples are unlike it."""
    confirmed_id: str | None = None
    """The option that the caller accepted before adding this request."""
    is_distorted: bool = False

    def sum_probabilities(self, ids: Collection[str]) -> float:
        return sum(self.probabilities[id] for id in ids)


Rule = Callable[[RoutingPlan, RuleContext], RoutingPlan]


def demote_inapplicable_options(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Rank last the destinations that the request negates, and unneeded priority destinations.

    The varied examples of a priority destination attract routine calls.
    """
    ids = {*context.signals.negated_ids, *context.priority_ids - {context.signals.urgent_id}}
    demoted_ids = [id for id in plan.option_ids if id in ids] if ids else []
    if not 0 < len(demoted_ids) < len(plan.option_ids):
        return plan
    plan = plan.remove_options(demoted_ids)
    return replace(plan, option_ids=(*plan.option_ids, *demoted_ids))


def apply_system_intent(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Reject a request without a topic, unless an available destination handles such requests."""
    intent, id = context.signals.system_intent, context.signals.system_intent_id
    if not intent:
        return plan
    if not id or id in context.closed_ids or id in context.refused_ids:
        return plan.reject_call(intent)
    return plan.force_route(id) if intent == "person" else plan.require_option(id)


def apply_priority(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Route a certain emergency, and present a possible one."""
    emergency = context.signals.emergency
    if not emergency.destination_id:
        return plan
    if emergency.is_certain:
        return plan.force_route(emergency.destination_id)
    is_first = emergency.is_nearest or emergency.is_life_threat
    return plan.require_option(emergency.destination_id, 0 if is_first else 1)


def apply_pinned_phrase(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Route to a pinned destination. An emergency elsewhere outranks it, or makes it a question."""
    pinned_id, urgent_id = context.signals.pinned_id, context.signals.urgent_id
    if not pinned_id:
        return plan
    if not urgent_id or pinned_id in context.priority_ids:
        return plan.force_route(pinned_id)
    return plan if plan.is_forced else plan.require_option(pinned_id).require_option(urgent_id, 1)


def apply_confirmed_option(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """After "yes, and I also need to pay", present both the accepted and the new destination."""
    if not context.confirmed_id:
        return plan
    return plan.require_option(plan.option_ids[0]).require_option(context.confirmed_id)


def apply_distortion(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Reject distorted audio, whose transcript is unreliable, but offer a possible emergency."""
    if not context.is_distorted:
        return plan
    if context.signals.system_intent == "person":
        return plan.reject_call("person")
    if _is_priority_transfer(plan, context):
        return plan.require_option(plan.option_ids[0])
    urgent_id = context.signals.urgent_id
    return plan.require_option(urgent_id) if urgent_id else plan.reject_call("unsure")


def apply_refusals(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Remove refused options, and reject the call if the next one is implausible."""
    if not context.refused_ids:
        return plan
    # Refusals apply to offers, not to emergency transfers.
    exempt_ids = plan.option_ids[:1] if _is_priority_transfer(plan, context) else ()
    plan = plan.remove_options(context.refused_ids - set(exempt_ids))
    if plan.action != "offer" or plan.required_ids:
        return plan
    first_id = plan.option_ids[0]
    remaining_probability = 1 - context.sum_probabilities(context.refused_ids)
    is_improbable = context.probabilities[first_id] < _MIN_RUNNER_UP_SHARE * remaining_probability
    is_implausible = is_improbable or first_id in context.unrelated_ids
    return plan.reject_call("unsure") if is_implausible else plan


def apply_opening_hours(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Remove closed options. Reject a request for one, unless an open option competes with it."""
    if not context.closed_ids:
        return plan
    open_plan = plan.remove_options(context.closed_ids)
    if plan.action == "reject" or (first_id := plan.option_ids[0]) not in context.closed_ids:
        return open_plan
    is_unambiguous = (
        plan.is_forced
        or first_id in plan.required_ids
        or context.probabilities[first_id]
        >= _CLOSED_ODDS * context.sum_probabilities(open_plan.option_ids)
    )
    if not is_unambiguous or context.signals.urgent_id in open_plan.option_ids:
        return open_plan
    if alternative_id := context.find_alternative(first_id):
        open_plan = open_plan.require_option(alternative_id)
    rejection = open_plan.reject_call("closed")
    return replace(rejection, closed_id=first_id, alternative_id=alternative_id)


def apply_life_threat(plan: RoutingPlan, context: RuleContext) -> RoutingPlan:
    """Send a threat to life to a priority destination that covers it, or else reject the call."""
    emergency = context.signals.emergency
    if not emergency.is_life_threat or _is_priority_transfer(plan, context):
        return plan
    id = emergency.destination_id
    # A refused destination is still an option if it is the alternative to a closed one.
    if emergency.is_covered and id in plan.option_ids and id not in context.refused_ids:
        return replace(plan.require_option(id), required_ids=(id,))
    return plan.reject_call("emergency")


REQUEST_RULES: Sequence[Rule] = (
    demote_inapplicable_options,
    apply_system_intent,
    apply_priority,
    apply_pinned_phrase,
)
"""The rules that depend on the words alone. A later rule overrides an earlier one."""
CALL_RULES: Sequence[Rule] = (
    apply_confirmed_option,
    apply_distortion,
    apply_refusals,
    apply_opening_hours,
    apply_life_threat,
)
"""The rules that depend on the state of the call, which follow `REQUEST_RULES`."""


def apply_rules(plan: RoutingPlan, rules: Sequence[Rule], context: RuleContext) -> RoutingPlan:
    """Return `plan` after each of `rules`, in order."""
    for rule in rules:
        plan = rule(plan, context)
    return plan


def build_decision(
    plan: RoutingPlan,
    context: RuleContext,
    k: int,
    count_options: Callable[[Sequence[float]], int] | None,
    learner_required_ids: Sequence[str] = (),
) -> Decision:
    """Return the first `k` options of `plan`, each with its unchanged probability.

    `count_options` sets how many are presented, and None presents all. The options that `plan`
    requires and `learner_required_ids` always are.
    """
    is_offer = plan.action == "offer"
    required_ids = [*plan.required_ids, *(learner_required_ids if is_offer else ())]
    candidates = dict.fromkeys([*plan.option_ids[:1], *required_ids, *plan.option_ids])
    selected_ids = [id for id in candidates if id in plan.option_ids][:k]
    option_ids = [id for id in plan.option_ids if id in selected_ids]
    probabilities = [context.probabilities[id] for id in option_ids]
    if not is_offer:
        presented_count = 0
    elif context.signals.emergency.is_life_threat:
        presented_count = 1
    elif not count_options:
        presented_count = len(option_ids)
    elif option_ids[0] == context.signals.urgent_id and probabilities[0] > 0.5:
        presented_count = 1  # so that "yes" selects it
    else:
        total = context.sum_probabilities(plan.option_ids) or 1
        required_ranks = (rank for rank, id in enumerate(option_ids, 1) if id in required_ids)
        presented_count = max([count_options([p / total for p in probabilities]), *required_ranks])
    return Decision(
        plan.action,
        confidence=probabilities[0] if probabilities else 0.0,
        options=tuple(map(Option, option_ids, probabilities)),
        weight=plan.weight,
        prompt_option_count=presented_count,
        reason=plan.reason,
    )


def _is_priority_transfer(plan: RoutingPlan, context: RuleContext) -> bool:
    return plan.is_forced and plan.option_ids[0] in context.priority_ids
