#include "client/python/native/support.hpp"

namespace allot::python {
namespace {

struct Held {
  Hold hold;
  // The process that must release it, if any. Hold knows too, but acts on it only when it is destroyed.
  std::optional<std::uint32_t> owner;
  bool charged = false;
};

Hold& hold_of(PyObject* self) { return Boxed<Held>::in(self).hold; }

bool needs_release(const Held& held) {
  return held.hold.state() == State::held && held.owner == detail::process_incarnation;
}

// A mapping among the amounts is usage.
struct UsedAmounts {
  explicit UsedAmounts(const MethodCall& call) {
    if (call.keywords != nullptr) raise(PyExc_TypeError, "amounts are given without keywords");
    if (static_cast<std::size_t>(call.count) > amounts.capacity())
      throw Error(Status::invalid, "a hold has at most 8 amounts");
    for (PyObject* const value : std::span(call.values, call.count)) {
      if (usage.empty() && is_mapping(value)) {
        usage = usage_of(value);
      } else {
        amounts.push_back(amount_of(value));
      }
    }
  }
  [[nodiscard]] std::span<const std::uint64_t> list() const { return {amounts.data(), amounts.size()}; }

  boost::container::static_vector<std::uint64_t, kMaxQuotasPerReserve> amounts;
  Named<std::uint64_t> usage;
};

PyObject* answer_about_amounts(Outcome outcome) {
  if (outcome.status() != Status::invalid) return none_or_refuse(outcome);
  return refuse(outcome.error(),
                "give what the reserve had: an amount below 2**48 for each quota, and usage for a budget");
}

PyObject* commit(PyObject* self, const MethodCall& call) {
  const UsedAmounts used(call);
  const Outcome outcome = call_client([&] {
    return used.usage.empty() ? hold_of(self).commit(used.list())
                              : hold_of(self).commit_usage(Quantities(used.usage).list(), used.list());
  });
  if (outcome.charged()) Boxed<Held>::in(self).charged = true;
  return answer_about_amounts(outcome);
}

PyObject* progress(PyObject* self, const MethodCall& call) {
  const UsedAmounts used(call);
  return answer_about_amounts(call_client([&] {
    return used.usage.empty() ? hold_of(self).progress(used.list())
                              : hold_of(self).progress_usage(Quantities(used.usage).list(), used.list());
  }));
}

PyObject* release(PyObject* self) {
  return none_or_refuse(call_client([&] { return hold_of(self).release(); }));
}

PyObject* extend(PyObject* self, const MethodCall& call) {
  const std::chrono::milliseconds ttl = ttl_of(call.bind("extend", names("ttl"), 1)[0]);
  return none_or_refuse(call_client([&] { return hold_of(self).extend(ttl); }));
}

PyObject* detach(PyObject* self) {
  Boxed<Held>::in(self).owner.reset();
  return to_python(hold_of(self).detach());
}

// A release that fails leaves the hold to expire, and must not hide the block's own exception.
PyObject* leave(PyObject* self, const MethodCall& /*call*/) {
  if (needs_release(Boxed<Held>::in(self))) call_client([&] { hold_of(self).drop(); });
  return none();
}

PyObject* hold_id(PyObject* self) { return to_python(hold_of(self).id()); }
PyObject* hold_state(PyObject* self) { return to_python(hold_of(self).state()); }
PyObject* hold_version(PyObject* self) { return PyLong_FromUnsignedLongLong(hold_of(self).version()); }
PyObject* hold_available(PyObject* self) { return PyLong_FromUnsignedLongLong(hold_of(self).available()); }
PyObject* hold_expires_at(PyObject* self) { return to_python(hold_of(self).expires_at()); }
PyObject* hold_replayed(PyObject* self) { return PyBool_FromLong(hold_of(self).replayed()); }
PyObject* hold_limits(PyObject* self) { return to_python(hold_of(self).limits()); }
PyObject* hold_charged(PyObject* self) { return PyBool_FromLong(Boxed<Held>::in(self).charged); }

PyObject* describe_hold(PyObject* self) {
  return guarded([&] {
    const Hold& hold = hold_of(self);
    return to_python("<allot.Hold " + hold.id() + " " + std::string(to_string(hold.state())) + ">");
  });
}

}  // namespace

PyObject* to_python(Hold&& hold, bool made_here) {
  const auto owner =
      made_here && !hold.replayed() ? std::optional(detail::process_incarnation) : std::nullopt;
  return Boxed<Held>::make({std::move(hold), owner});
}

void add_hold_type(PyObject* module) {
  static PyMethodDef methods[] = {
      method<commit>(
          "commit",
          "commit($self, /, *amounts)\n--\n\n"
          "Spend the whole hold, or these amounts in the reserve's order, and give the rest back."),
      method<progress>("progress",
                       "progress($self, /, *amounts)\n--\n\n"
                       "Say how much is used so far. If the hold expires, that much is committed."),
      method<release>("release", "release($self, /)\n--\n\nGive it all back."),
      method<extend>("extend", "extend($self, /, ttl)\n--\n\nMove the deadline to ttl from now."),
      method<detach>("detach",
                     "detach($self, /)\n--\n\nLeave it standing when this object goes. Returns its id."),
      method<itself>("__enter__", "__enter__($self, /)\n--\n\n"),
      method<leave>("__exit__", "__exit__($self, /, *exception)\n--\n\n"),
      {}};
  static PyGetSetDef properties[] = {
      property<hold_id>("id", "Opaque, and never used again."),
      property<hold_state>("state", "As of this object's last call."),
      property<hold_version>("version", "The first quota's own counter version."),
      property<hold_available>("available", "The least that any level of the first quota had left."),
      property<hold_expires_at>("expires_at", "As time.time() gives it; None if it was found ended."),
      property<hold_replayed>("replayed", "Whether its key had been used. It may then have been committed."),
      property<hold_limits>("limits", "A Limit for each name, as the reserve left them."),
      property<hold_charged>("charged", "Whether its commit came after it had expired, and was taken."),
      {}};
  PyType_Slot slots[] = {
      slot(
          Py_tp_doc,
          "A reservation. It is released at the end of its `with` block, or when it is collected, unless it\n"
          "was committed, detached, found, replayed or inherited through a fork."),
      slot(Py_tp_dealloc, Boxed<Held>::destroy),
      slot(Py_tp_repr, describe_hold),
      slot(Py_tp_methods, methods),
      slot(Py_tp_getset, properties),
      {}};
  add_type<Held>(module, "allot.Hold", slots);
}

}  // namespace allot::python
