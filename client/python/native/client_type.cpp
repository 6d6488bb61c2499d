// The types Client, Quota and Wait.
#include "client/python/native/support.hpp"

#include <poll.h>

#include "client/python/native/wait.hpp"

namespace allot::python {
namespace {

using Open = std::optional<Client>;

// A copy, since another thread may close it meanwhile.
Client client_of(PyObject* self) {
  const Open& client = Boxed<Open>::in(self);
  return client ? *client : throw Error(Status::invalid, "the client is closed");
}

bool is_quota(PyObject* value) { return Py_TYPE(value) == Boxed<Quota>::type; }

NamedAmount item_of(PyObject* quota, std::uint64_t amount) {
  if (is_quota(quota)) return {&Boxed<Quota>::in(quota), amount};
  if (!PyUnicode_Check(quota)) raise(PyExc_TypeError, "quota must be a name or an allot.Quota");
  return {std::string(text_of(quota, "quota")), amount};
}

// The objects that a call's items borrow from, since the caller's dict can change meanwhile.
using KeepAlive = boost::container::static_vector<Ref, kMaxQuotasPerReserve>;

// A mapping in place of an amount is usage, and its quota goes first.
void add_item(PyObject* quota, PyObject* amount, Items& items, KeepAlive& keep_alive) {
  if (items.size() == kMaxQuotasPerReserve) throw Error(Status::invalid, "a reserve names 1 to 8 quotas");
  // An amount's __index__ could take its own entry out of the dict.
  const Ref kept = own(Py_NewRef(amount));
  keep_alive.push_back(own(Py_NewRef(quota)));
  items.push_back(item_of(quota, 0));
  if (!is_mapping(amount)) {
    items.back().amount = amount_of(amount);
    return;
  }
  if (!items.usage.empty()) throw Error(Status::invalid, "only one quota of a reserve takes usage");
  items.usage = usage_of(amount);
  std::ranges::rotate(items, items.end() - 1);
}

Items items_of(PyObject* quota, PyObject* amount, MethodIntent intent, KeepAlive& keep_alive) {
  Items items;
  if (is_given(amount)) {
    add_item(quota, amount, items, keep_alive);
    return items;
  }
  if (intent == MethodIntent::consume || !is_mapping(quota))
    raise(PyExc_TypeError, "give a quota and an amount, or to reserve, a mapping of quotas to amounts");
  const Ref dict = dict_of(quota);
  PyObject* name = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(dict.get(), &place, &name, &amount) != 0;)
    add_item(name, amount, items, keep_alive);
  if (items.empty()) throw Error(Status::invalid, "a reserve names 1 to 8 quotas");
  return items;
}

PyObject* deliver(Answer&& answer) {
  if (Hold* const hold = std::get_if<Hold>(&answer)) return to_python(std::move(*hold));
  if (const Balance* const balance = std::get_if<Balance>(&answer)) return to_python(*balance);
  return refuse(std::get<Refusal>(answer));
}

// Python runs signal handlers only on its main thread, and only when it is asked to.
Answer await_or_signal(WaitPointer wait) {
  constexpr int kBetweenLooksMs = 100;  // for a signal that went to another thread
  pollfd ready{wait->descriptor(), POLLIN};
  while (without_gil([&] { return poll(&ready, 1, kBetweenLooksMs); }) <= 0) {
    if (PyErr_CheckSignals() == 0) continue;
    without_gil([&] { wait.reset(); });
    throw Raised();
  }
  return without_gil([&] { return wait->take(); });
}

enum class Manner { raising, trying, starting };

template <MethodIntent intent, Manner manner>
PyObject* request(PyObject* self, const MethodCall& call) {
  const auto [quota, amount, ttl, key, wait, bind, again, dimensions] = call.bind(
      intent == MethodIntent::reserve ? "reserve" : "consume",
      names("quota", "amount", "ttl", "key", "wait", "bind_to_process", "reserve_again", "dimensions"), 1, 2);
  ReserveOptions options{.bind_to_process = truth_of(bind), .reserve_again = truth_of(again)};
  if (is_given(ttl)) options.ttl = ttl_of(ttl);
  if (is_given(key)) options.key = key_of(key);
  const auto patience = wait != nullptr ? duration_of(wait, "wait") : std::chrono::milliseconds(0);
  const Client client = client_of(self);

  KeepAlive keep_alive;
  Items items = items_of(quota, amount, intent, keep_alive);
  if (is_given(dimensions)) items.dimensions = dimensions_of(dimensions);
  if (items.usage.empty() && !items.dimensions.empty())
    throw Error(Status::invalid, "dimensions go with usage, a mapping of meters to amounts");
  const auto attempt = [&] { return ask(client, items, options, intent); };

  Answer answer = call_client(attempt);
  if (status_of(answer) == Status::exhausted && patience.count() > 0) {
    options.wait = patience;
    if (manner != Manner::starting && gettid() != getpid()) {
      answer = without_gil(attempt);
    } else {
      WaitPointer waiting(new Wait(client, std::move(items), options, intent));
      if (manner == Manner::starting) return Boxed<WaitPointer>::make(std::move(waiting));
      answer = await_or_signal(std::move(waiting));
    }
  }
  if (manner == Manner::trying && status_of(answer) == Status::exhausted) return none();
  return deliver(std::move(answer));
}

// Runs `body` on the client and a quota's handle.
template <class Body>
auto with_quota(PyObject* self, PyObject* quota, Body body) {
  const Client client = client_of(self);
  if (is_quota(quota)) return call_client([&] { return body(client, Boxed<Quota>::in(quota)); });
  const std::string name = std::get<std::string>(item_of(quota, 0).quota);
  return call_client([&] { return body(client, client.quota(name)); });
}

PyObject* open_quota(PyObject* self, const MethodCall& call) {
  return Boxed<Quota>::make(with_quota(self, call.bind("quota", names("name"), 1)[0],
                                       [](const Client&, const Quota& quota) { return quota; }));
}

PyObject* query(PyObject* self, const MethodCall& call) {
  const Result<Usage> usage =
      with_quota(self, call.bind("query", names("quota"), 1)[0],
                 [](const Client& client, const Quota& quota) { return client.query(quota); });
  return usage ? to_python(*usage) : refuse(usage.error());
}

PyObject* free_units(PyObject* self, const MethodCall& call) {
  const auto [name, given, key] = call.bind("free", names("quota", "amount", "key"), 2, 2);
  const std::uint64_t amount = amount_of(given);
  const ReserveOptions options{.key = is_given(key) ? key_of(key) : ""};
  return deliver(with_quota(self, name, [&](const Client& client, const Quota& quota) {
    return answer_of(client.free(quota, amount, options));
  }));
}

PyObject* deliver_found(Result<Hold> hold) {
  return hold ? to_python(*std::move(hold), false) : refuse(hold.error());
}

PyObject* find(PyObject* self, const MethodCall& call) {
  const std::string_view id = text_of(call.bind("find", names("id"), 1)[0], "id");
  const Client client = client_of(self);
  return deliver_found(call_client([&] { return client.find(id); }));
}

PyObject* find_by_key(PyObject* self, const MethodCall& call) {
  const auto [name, given] = call.bind("find_by_key", names("quota", "key"), 2);
  const std::string_view key = key_of(given);
  return deliver_found(with_quota(
      self, name, [&](const Client& client, const Quota& quota) { return client.find(quota, key); }));
}

PyObject* sync_client(PyObject* self, const MethodCall& call) {
  PyObject* const given = call.bind("sync", names("timeout"), 0)[0];
  const auto timeout = given != nullptr ? duration_of(given, "timeout") : std::chrono::seconds(30);
  const Client client = client_of(self);
  return none_or_refuse(without_gil([&] { return client.sync(timeout); }));
}

PyObject* close_client(PyObject* self) {
  Open last = std::exchange(Boxed<Open>::in(self), std::nullopt);
  without_gil([&] { last.reset(); });
  return none();
}

PyObject* new_client(PyTypeObject* type, PyObject* values, PyObject* keywords) {
  return guarded([&] {
    const char* keys[] = {"socket", "domain", "patience", "allow_stale", nullptr};
    PyObject* socket = nullptr;
    PyObject* patience = nullptr;
    const char* domain = nullptr;
    int allow_stale = 0;
    if (PyArg_ParseTupleAndKeywords(values, keywords, "|O$zOp:Client", const_cast<char**>(keys), &socket,
                                    &domain, &patience, &allow_stale) == 0) {
      throw Raised();
    }
    ConnectOptions options{.socket = path_of(socket), .allow_stale = allow_stale != 0};
    if (domain != nullptr) options.domain = domain;
    if (patience != nullptr) options.patience = duration_of(patience, "patience");
    return Boxed<Open>::make(without_gil([&] { return Client::connect(options); }), type);
  });
}

PyObject* quota_name(PyObject* self) { return to_python(Boxed<Quota>::in(self).name()); }

PyObject* describe_quota(PyObject* self) {
  return guarded([&] { return PyUnicode_FromFormat("<allot.Quota %R>", own(quota_name(self)).get()); });
}

WaitPointer& unfinished(PyObject* self) {
  WaitPointer& wait = Boxed<WaitPointer>::in(self);
  return wait ? wait : throw Error(Status::invalid, "the wait is over");
}

PyObject* wait_fileno(PyObject* self) { return PyLong_FromLong(unfinished(self)->descriptor()); }

PyObject* wait_take(PyObject* self) {
  const WaitPointer wait = std::move(unfinished(self));
  return deliver(without_gil([&] { return wait->take(); }));
}

PyObject* wait_cancel(PyObject* self) {
  WaitPointer wait = std::move(Boxed<WaitPointer>::in(self));
  if (wait) without_gil([&] { wait.reset(); });
  return none();
}

}  // namespace

#define ALLOT_REQUEST_OPTIONS \
  "*, ttl=30.0, key=None, wait=0.0, bind_to_process=False, reserve_again=False, dimensions=None)\n--\n\n"

void add_client_types(PyObject* module) {
  static PyMethodDef methods[] = {
      method<open_quota>(
          "quota",
          "quota($self, /, name)\n--\n\n"
          "A handle, which is faster than a name, and stays good across reloads and restarts."),
      method<request<MethodIntent::reserve, Manner::raising>>(
          "reserve", "reserve($self, /, quota, amount=None, " ALLOT_REQUEST_OPTIONS
                     "Hold units of a quota, or of a mapping of quotas to amounts, all or nothing."),
      method<request<MethodIntent::reserve, Manner::trying>>(
          "try_reserve", "try_reserve($self, /, quota, amount=None, " ALLOT_REQUEST_OPTIONS
                         "As reserve, but return None in place of raising Exhausted."),
      method<request<MethodIntent::consume, Manner::raising>>(
          "consume",
          "consume($self, /, quota, amount, " ALLOT_REQUEST_OPTIONS "Spend at once, with no hold."),
      method<request<MethodIntent::reserve, Manner::starting>>(
          "_start_reserve", "_start_reserve($self, /, quota, amount=None, " ALLOT_REQUEST_OPTIONS),
      method<request<MethodIntent::consume, Manner::starting>>(
          "_start_consume", "_start_consume($self, /, quota, amount, " ALLOT_REQUEST_OPTIONS),
      method<free_units>("free",
                         "free($self, /, quota, amount, *, key=None)\n--\n\n"
                         "Give committed capacity back. It is durable when this returns."),
      method<query>("query", "query($self, /, quota)\n--\n\nRead a quota's limit and usage."),
      method<find>("find", "find($self, /, id)\n--\n\nAny process's reservation, held or ended."),
      method<find_by_key>(
          "find_by_key",
          "find_by_key($self, /, quota, key)\n--\n\nAs find, by a reserve's first quota and key."),
      method<sync_client>(
          "sync", "sync($self, /, timeout=30.0)\n--\n\nWait until this client's operations are on disk."),
      method<close_client>("close", "close($self, /)\n--\n\nLet go of the daemon. Holds stay good."),
      {}};
  PyType_Slot client_slots[] = {slot(Py_tp_new, new_client),
                                slot(Py_tp_dealloc, Boxed<Open>::destroy),
                                slot(Py_tp_methods, methods),
                                {}};
  add_type<Open>(module, "allot._native.Client", client_slots, Py_TPFLAGS_BASETYPE);

  static PyGetSetDef properties[] = {property<quota_name>("name", "As it was given."), {}};
  PyType_Slot quota_slots[] = {slot(Py_tp_doc, "A quota's name, resolved once. Client.quota makes it."),
                               slot(Py_tp_dealloc, Boxed<Quota>::destroy),
                               slot(Py_tp_repr, describe_quota),
                               slot(Py_tp_getset, properties),
                               {}};
  add_type<Quota>(module, "allot.Quota", quota_slots);

  static PyMethodDef wait_methods[] = {method<wait_fileno>("fileno", "fileno($self, /)\n--\n\n"),
                                       method<wait_take>("take", "take($self, /)\n--\n\n"),
                                       method<wait_cancel>("cancel", "cancel($self, /)\n--\n\n"),
                                       {}};
  PyType_Slot wait_slots[] = {
      slot(Py_tp_dealloc, Boxed<WaitPointer>::destroy), slot(Py_tp_methods, wait_methods), {}};
  add_type<WaitPointer>(module, "allot._native.Wait", wait_slots);
}

}  // namespace allot::python
