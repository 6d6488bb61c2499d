#include "client/python/native/support.hpp"

#include <allot/metering.hpp>

#include "client/src/control.hpp"

namespace allot::python {
namespace {

std::vector<std::string> events_of(PyObject* list) {
  if (!PyList_Check(list)) raise(PyExc_TypeError, "events must be a list");
  std::vector<std::string> events(PyList_Size(list));
  for (Py_ssize_t index = 0; std::string & event : events)
    event = bytes_of(PyList_GetItem(list, index++), "an event");
  return events;
}

PyObject* send_json(PyObject* /*module*/, const MethodCall& call) {
  const auto [socket, timeout, list] = call.bind("send_json", names("socket", "timeout", "events"), 3);
  const Producer producer(path_of(socket), duration_of(timeout, "timeout"));
  const std::vector<std::string> events = events_of(list);
  const std::vector<Receipt> receipts = without_gil([&] { return producer.send_json(events); });
  Ref rows = own(PyList_New(static_cast<Py_ssize_t>(receipts.size())));
  for (Py_ssize_t index = 0; const Receipt& receipt : receipts) {
    PyList_SetItem(rows.get(), index++,
                   checked(Py_BuildValue("NNNNN", to_python(to_string(receipt.verdict)),
                                         to_python(receipt.fact), to_python(receipt.code),
                                         to_python(receipt.message), to_python(receipt.set_aside))));
  }
  return rows.release();
}

PyObject* call_daemon(PyObject* /*module*/, const MethodCall& call) {
  const auto [socket, timeout, text] = call.bind("call_daemon", names("socket", "timeout", "request"), 3);
  const std::string path = path_of(socket);
  const std::chrono::milliseconds patience = duration_of(timeout, "timeout");
  const auto request = nlohmann::json::parse(text_of(text, "request"));
  return to_python(without_gil([&] { return control::call(path, request, patience).dump(); }));
}

// The types and exceptions are kept once for the process, and an interpreter may not use another's objects.
PyObject* fill_module(PyObject* module) {
  if (PyInterpreterState_GetID(PyInterpreterState_Get()) != 0) {
    raise(PyExc_ImportError,
          "allot cannot be imported in a subinterpreter; use the main interpreter (with mod_wsgi, set "
          "WSGIApplicationGroup %{GLOBAL})");
  }
  if (PyModule_AddStringConstant(module, "VERSION", ALLOT_VERSION) != 0) throw Raised();
  add_values(module);
  add_hold_type(module);
  add_client_types(module);
  return module;
}

int execute_module(PyObject* module) {
  return guarded([module] { return fill_module(module); }) != nullptr ? 0 : -1;
}

// In two phases, as only then does each interpreter's import run the check.
PyObject* define_module() {
  static PyMethodDef functions[] = {
      method<send_json>("send_json", "send_json(socket, timeout, events)\n--\n\n"),
      method<call_daemon>("call_daemon", "call_daemon(socket, timeout, request)\n--\n\n"),
      {}};
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, reinterpret_cast<void*>(execute_module)}, {}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "allot._native", nullptr, 0, functions, slots};
  return PyModuleDef_Init(&definition);
}

}  // namespace
}  // namespace allot::python

PyMODINIT_FUNC PyInit__native() { return allot::python::define_module(); }
