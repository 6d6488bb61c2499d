#include "client/python/native/support.hpp"

#include <cmath>

namespace allot::python {

void raise(PyObject* type, const std::string& message) {
  PyErr_SetString(type, message.c_str());
  throw Raised();
}

void MethodCall::bind(const char* function, std::span<const std::string_view> names, std::size_t required,
                      std::size_t positional, std::span<PyObject*> bound) const {
  const auto complain = [&](const std::string& what) { raise(PyExc_TypeError, function + ("() " + what)); };
  if (static_cast<std::size_t>(count) > positional)
    complain("takes at most " + std::to_string(positional) + " positional arguments");
  std::copy_n(values, count, bound.begin());
  for (Py_ssize_t index = 0, end = keywords != nullptr ? PyTuple_Size(keywords) : 0; index < end; ++index) {
    const std::string_view name = text_of(PyTuple_GetItem(keywords, index), "a keyword");
    const std::size_t place = std::ranges::find(names, name) - names.begin();
    if (place == names.size()) complain("got an unexpected keyword argument '" + std::string(name) + "'");
    if (bound[place] != nullptr) complain("got multiple values for argument '" + std::string(name) + "'");
    bound[place] = values[count + index];
  }
  for (std::size_t place = 0; place < required; ++place) {
    if (bound[place] == nullptr) complain("missing required argument '" + std::string(names[place]) + "'");
  }
}

std::string_view text_of(PyObject* value, const char* name) {
  if (!PyUnicode_Check(value)) raise(PyExc_TypeError, std::string(name) + " must be a str");
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(value, &size);
  if (text == nullptr) throw Raised();
  return {text, static_cast<std::size_t>(size)};
}

std::string_view bytes_of(PyObject* value, const char* name) {
  if (PyUnicode_Check(value)) return text_of(value, name);
  if (!PyBytes_Check(value)) raise(PyExc_TypeError, std::string(name) + " must be a str or bytes");
  return {PyBytes_AsString(value), static_cast<std::size_t>(PyBytes_Size(value))};
}

std::string_view key_of(PyObject* value) {
  const std::string_view key = bytes_of(value, "key");
  if (key.empty() || key.size() > kMaxKeyBytes) throw Error(Status::invalid, "a key has 1 to 1,024 bytes");
  return key;
}

std::uint64_t amount_of(PyObject* value) {
  int overflow = 0;
  const long long amount = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (amount >= 0) return amount;
  if (PyErr_Occurred() != nullptr) throw Raised();
  if (overflow > 0) return kMaxAmount + 1;  // the client then refuses it as it does any that is too large
  throw Error(Status::invalid, "an amount cannot be negative");
}

Ref dict_of(PyObject* mapping) {
  if (PyDict_CheckExact(mapping)) return own(Py_NewRef(mapping));
  Ref dict = own(PyDict_New());
  if (PyDict_MergeFromSeq2(dict.get(), own(PyMapping_Items(mapping)).get(), 1) != 0) throw Raised();
  return dict;
}

template <class Value, class Read>
static Named<Value> named_in(PyObject* mapping, const char* what, Read read) {
  const Ref dict = dict_of(mapping);
  Named<Value> named;
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(dict.get(), &place, &name, &value) != 0;) {
    if (named.size() == named.capacity())
      throw Error(Status::invalid, "a call has at most 8 meters, and 8 dimensions");
    named.emplace_back(text_of(name, what), Value());
    // A value's __index__ could take its own entry out of the dict.
    named.back().second = read(own(Py_NewRef(value)).get());
  }
  return named;
}

Named<std::uint64_t> usage_of(PyObject* mapping) {
  Named<std::uint64_t> usage = named_in<std::uint64_t>(mapping, "a meter", amount_of);
  if (usage.empty()) throw Error(Status::invalid, "usage names at least one meter");
  return usage;
}

Named<std::string> dimensions_of(PyObject* mapping) {
  if (!is_mapping(mapping)) raise(PyExc_TypeError, "dimensions must be a mapping of str to str");
  return named_in<std::string>(mapping, "a dimension",
                               [](PyObject* value) { return text_of(value, "a dimension"); });
}

std::chrono::milliseconds duration_of(PyObject* value, const char* name) {
  Ref total;
  if (PyNumber_Check(value) == 0) {
    if (PyObject_HasAttrString(value, "total_seconds") == 0)
      raise(PyExc_TypeError, std::string(name) + " must be a number of seconds or a timedelta");
    total = own(PyObject_CallMethod(value, "total_seconds", nullptr));
  }
  const double seconds = PyFloat_AsDouble(total ? total.get() : value);
  if (seconds == -1 && PyErr_Occurred() != nullptr) throw Raised();
  if (std::isnan(seconds) || seconds < 0)
    throw Error(Status::invalid, std::string(name) + " must be 0 or more");
  const double ms = std::clamp(seconds * 1000, seconds > 0 ? 1.0 : 0.0, kMaxTtl.count() + 1.0);
  return std::chrono::milliseconds(std::llround(ms));
}

std::chrono::milliseconds ttl_of(PyObject* value) {
  const std::chrono::milliseconds ttl = duration_of(value, "ttl");
  if (ttl.count() == 0 || ttl > kMaxTtl) throw Error(Status::invalid, "ttl must be from 1 ms to 366 days");
  return ttl;
}

std::string path_of(PyObject* value) {
  if (!is_given(value)) return {};
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(value, static_cast<void*>(&encoded)) == 0) throw Raised();
  return std::string(bytes_of(own(encoded).get(), "socket"));
}

bool truth_of(PyObject* value) {
  const int truth = value != nullptr ? PyObject_IsTrue(value) : 0;
  return truth >= 0 ? truth != 0 : throw Raised();
}

}  // namespace allot::python
