// What calls give back: balances, usage, states and errors.
#include "client/python/native/support.hpp"

namespace allot::python {
namespace {

PyObject* error_for = nullptr;
std::array<PyObject*, 4> states{};
PyTypeObject* balance_type = nullptr;
PyTypeObject* limit_type = nullptr;
PyTypeObject* usage_type = nullptr;

PyStructSequence_Field balance_fields[] = {
    {"available", "The least that any level has left."},
    {"version", "The quota's own counter version."},
    {"replayed", "Whether the key had been used, so that nothing changed."},
    {"limits", "The Limit that a consume left. It is no part of the tuple."},
    {}};
PyStructSequence_Field limit_fields[] = {
    {"limit", "For a rate, its burst."},
    {"remaining", "What is left of it."},
    {"resets_at", "When its window ends or its bucket is full again, or None."},
    {}};
PyStructSequence_Field usage_fields[] = {
    {"limit", "For a rate, its burst."},
    {"committed", "What has been spent."},
    {"reserved", "What is held."},
    {"available", "The least that any level has left."},
    {"version", "The quota's own counter version."},
    {"updated_at", "When it last changed, or None."},
    {"resets_at", "When its window ends or its bucket is full again, or None."},
    {"as_of", "The daemon's last sign of life."},
    {"stale", "No live daemon: holds are not expiring and windows are not turning."},
    {"queue_length", "How many are waiting."},
    {"metered_as_of", "Every usage event that was accepted before this is counted."},
    {}};

template <std::size_t N>
PyTypeObject* add_record(PyObject* module, const char* name, const char* doc,
                         PyStructSequence_Field (&fields)[N], int in_tuple = N - 1) {
  PyStructSequence_Desc description{name, doc, fields, in_tuple};
  PyTypeObject* const type = PyStructSequence_NewType(&description);
  if (type == nullptr || PyModule_AddType(module, type) != 0) throw Raised();
  return type;
}

PyObject* field(std::uint64_t number) { return checked(PyLong_FromUnsignedLongLong(number)); }
PyObject* field(bool truth) { return PyBool_FromLong(truth); }
PyObject* field(std::optional<Time> time) { return to_python(time); }
PyObject* field(const Limits& limits) { return to_python(limits); }

template <class... Values>
PyObject* record(PyTypeObject* type, const Values&... values) {
  Ref made = own(PyStructSequence_New(type));
  Py_ssize_t index = 0;
  (PyStructSequence_SetItem(made.get(), index++, field(values)), ...);
  return made.release();
}

// A name that was too long is cut, perhaps within a character, and a path may be any bytes.
PyObject* lenient_text(std::string_view text) {
  return text.empty() ? none()
                      : PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
}

}  // namespace

PyObject* refuse(const Refusal& refusal, const char* message) {
  PyObject* const retry_after =
      refusal.retry_after ? PyFloat_FromDouble(static_cast<double>(refusal.retry_after->count()) / 1000)
                          : none();
  const Ref error(PyObject_CallFunction(error_for, "NNNNKNIINN", lenient_text(to_string(refusal.status)),
                                        lenient_text(message != nullptr ? message : explain(refusal.cause)),
                                        lenient_text(to_string(refusal.cause)), lenient_text(refusal.quota),
                                        static_cast<unsigned long long>(refusal.available), retry_after,
                                        refusal.queue_length, refusal.queue_position,
                                        lenient_text(refusal.home), to_python(refusal.limits)));
  if (error) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
  return nullptr;
}

PyObject* none_or_refuse(Outcome outcome) { return outcome ? none() : refuse(outcome.error()); }

PyObject* to_python(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

PyObject* to_python(std::optional<Time> time) {
  if (!time || *time == Time()) return none();
  return checked(PyFloat_FromDouble(static_cast<double>(time->time_since_epoch().count()) / 1000));
}

PyObject* to_python(State state) { return Py_NewRef(states.at(static_cast<std::size_t>(state))); }

PyObject* to_python(const Limits& limits) {
  Ref tuple = own(PyTuple_New(static_cast<Py_ssize_t>(limits.size())));
  for (Py_ssize_t index = 0; const Limit& each : limits)
    PyTuple_SetItem(tuple.get(), index++, record(limit_type, each.limit, each.remaining, each.resets_at));
  return tuple.release();
}

PyObject* to_python(const Balance& balance) {
  return record(balance_type, balance.available, balance.version, balance.replayed, balance.limits);
}

PyObject* to_python(const Usage& usage) {
  return record(usage_type, usage.limit, usage.committed, usage.reserved, usage.available, usage.version,
                usage.updated_at, usage.resets_at, std::optional(usage.as_of), usage.stale,
                std::uint64_t{usage.queue_length}, usage.metered_as_of);
}

void add_values(PyObject* module) {
  const Ref outcomes = own(PyImport_ImportModule("allot._outcomes"));
  error_for = checked(PyObject_GetAttrString(outcomes.get(), "error_for"));
  for (std::size_t index = 0; index < states.size(); ++index) {
    states[index] = checked(
        PyObject_CallMethod(outcomes.get(), "State", "N", to_python(to_string(static_cast<State>(index)))));
  }
  balance_type = add_record(module, "allot.Balance", "What a consume or a free left.", balance_fields, 3);
  limit_type = add_record(module, "allot.Limit", "Where a name stands, at the level that has the least left.",
                          limit_fields);
  usage_type = add_record(module, "allot.Usage",
                          "A quota's limit and usage. Times are as time.time() gives them.", usage_fields);
}

}  // namespace allot::python
