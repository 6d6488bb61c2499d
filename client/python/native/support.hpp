// Arguments, values and errors between CPython and the C++ client.
//
// When the interpreter ends, a daemon thread that asks for the GIL is unwound by pthread_exit. So no frame
// above one that drops the GIL is noexcept or catches everything, and a Ref then lets its object be.
#pragma once

#include <Python.h>

#include <allot/allot.hpp>

#include <array>
#include <memory>

#include "client/python/native/request.hpp"
#include "client/src/connection.hpp"

namespace allot::python {

// Thrown once a Python exception is set.
struct Raised {};

[[noreturn]] void raise(PyObject* type, const std::string& message);
inline PyObject* checked(PyObject* object) { return object != nullptr ? object : throw Raised(); }

// Null while this thread has the GIL.
inline constinit thread_local PyThreadState* released_thread = nullptr;

struct Unref {
  void operator()(PyObject* object) const {
    if (released_thread == nullptr) Py_DECREF(object);
  }
};
using Ref = std::unique_ptr<PyObject, Unref>;
inline Ref own(PyObject* object) { return Ref(checked(object)); }

// Not Py_RETURN_NONE: the headers of 3.12 leave out its new reference, and the same wheel must run on 3.11.
inline PyObject* none() { return Py_NewRef(Py_None); }

// Drops the GIL only if the client is about to sleep. Another thread that took it could keep it for 5 ms.
template <class Body>
auto call_client(Body body) {
  struct Scope {
    Scope() {
      detail::before_sleep = [] { released_thread = PyEval_SaveThread(); };
    }
    ~Scope() noexcept(false) {
      if (std::exchange(detail::before_sleep, nullptr) != nullptr) return;
      PyEval_RestoreThread(released_thread);
      released_thread = nullptr;
    }
  } const scope;
  return body();
}

template <class Body>
auto without_gil(Body body) {
  return call_client([&] {
    detail::expect_sleep();
    return body();
  });
}

// A refusal sets the matching allot.Error, and returns null.
PyObject* refuse(const Refusal& refusal, const char* message = nullptr);
PyObject* none_or_refuse(Outcome outcome);

struct MethodCall {
  PyObject* const* values;
  Py_ssize_t count;
  PyObject* keywords;

  // In the order of `names`; null for one that is absent. Those past `positional` are given only by keyword.
  template <std::size_t N>
  std::array<PyObject*, N> bind(const char* function, const std::array<std::string_view, N>& names,
                                std::size_t required, std::size_t positional = N) const {
    std::array<PyObject*, N> bound{};
    bind(function, names, required, positional, bound);
    return bound;
  }

 private:
  void bind(const char* function, std::span<const std::string_view> names, std::size_t required,
            std::size_t positional, std::span<PyObject*> bound) const;
};

template <class... Names>
constexpr auto names(Names... each) {
  return std::array<std::string_view, sizeof...(Names)>{each...};
}

inline bool is_given(PyObject* value) { return value != nullptr && value != Py_None; }
// The views live as long as `value`.
std::string_view text_of(PyObject* value, const char* name);
std::string_view bytes_of(PyObject* value, const char* name);
std::string_view key_of(PyObject* value);
std::uint64_t amount_of(PyObject* value);
inline bool is_mapping(PyObject* value) {
  return !PyLong_CheckExact(value) &&
         (PyDict_CheckExact(value) || PyObject_HasAttrString(value, "items") != 0);
}
Ref dict_of(PyObject* mapping);
Named<std::uint64_t> usage_of(PyObject* mapping);
Named<std::string> dimensions_of(PyObject* mapping);
// Seconds or a timedelta, cut to kMaxTtl and one millisecond more.
std::chrono::milliseconds duration_of(PyObject* value, const char* name);
std::chrono::milliseconds ttl_of(PyObject* value);
bool truth_of(PyObject* value);
// Empty for None.
std::string path_of(PyObject* value);

PyObject* to_python(std::string_view text);
PyObject* to_python(std::optional<Time> time);
PyObject* to_python(State state);
PyObject* to_python(const Limits& limits);
PyObject* to_python(const Balance& balance);
PyObject* to_python(const Usage& usage);

template <class Body>
PyObject* guarded(Body body) {
  try {
    return body();
  } catch (const Raised&) {
    return nullptr;
  } catch (const Error& error) {
    return refuse(Refusal(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::exception& error) {
    return refuse(Refusal(Status::unavailable), error.what());
  }
}

// A Python object that has a T.
template <class T>
struct Boxed {
  PyObject head;
  T value;

  static inline PyTypeObject* type = nullptr;

  static T& in(PyObject* object) { return reinterpret_cast<Boxed*>(object)->value; }
  static PyObject* make(T&& value, PyTypeObject* as = type) {
    PyObject* const object = checked(PyType_GenericAlloc(as, 0));
    std::construct_at(&in(object), std::move(value));
    return object;
  }
  static void destroy(PyObject* object) {
    call_client([&] { std::destroy_at(&in(object)); });
    PyTypeObject* const own_type = Py_TYPE(object);
    reinterpret_cast<freefunc>(PyType_GetSlot(own_type, Py_tp_free))(object);
    Py_DECREF(own_type);
  }
};

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, const_cast<void*>(reinterpret_cast<const void*>(function))};
}

// `doc` begins with the signature, which `inspect` reads.
template <PyObject* (*Body)(PyObject*, const MethodCall&)>
PyMethodDef method(const char* name, const char* doc) {
  const auto entry = +[](PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    return guarded([&] { return Body(self, {values, count, keywords}); });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

template <PyObject* (*Body)(PyObject*)>
PyMethodDef method(const char* name, const char* doc) {
  return {name, [](PyObject* self, PyObject*) { return guarded([&] { return Body(self); }); }, METH_NOARGS,
          doc};
}

template <PyObject* (*Body)(PyObject*)>
PyGetSetDef property(const char* name, const char* doc) {
  return {name, [](PyObject* self, void*) { return guarded([&] { return Body(self); }); }, nullptr, doc};
}

inline PyObject* itself(PyObject* self) { return Py_NewRef(self); }

template <class T>
void add_type(PyObject* module, const char* name, PyType_Slot* slots,
              unsigned flags = Py_TPFLAGS_DISALLOW_INSTANTIATION) {
  PyType_Spec spec{name, sizeof(Boxed<T>), 0, static_cast<unsigned>(flags | Py_TPFLAGS_IMMUTABLETYPE), slots};
  Boxed<T>::type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)));
  if (PyModule_AddType(module, Boxed<T>::type) != 0) throw Raised();
}

void add_values(PyObject* module);
void add_hold_type(PyObject* module);
void add_client_types(PyObject* module);

// `made_here` is false for one that was found.
PyObject* to_python(Hold&& hold, bool made_here = true);

}  // namespace allot::python
