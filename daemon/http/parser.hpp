// Reads a request straight into a Request. Beast's own message would hold each header once more.
#pragma once

#include "daemon/http/message.hpp"

#include <boost/beast/http/basic_parser.hpp>

namespace allot::http {

class RequestParser final : public boost::beast::http::basic_parser<true> {
 public:
  explicit RequestParser(Request& request) : request_(request) {}

  // RFC 9110, 9.3.2: HEAD is GET, with the body left out. So the request says GET.
  [[nodiscard]] bool is_head() const { return is_head_; }
  [[nodiscard]] bool is_http_1_1() const { return is_http_1_1_; }

 private:
  using Text = boost::beast::string_view;
  using Error = boost::beast::error_code;

  void on_request_impl(boost::beast::http::verb verb, Text method, Text target, int version, Error&) override;
  void on_field_impl(boost::beast::http::field, Text name, Text value, Error&) override;
  std::size_t on_body_impl(Text body, Error&) override;
  std::size_t on_chunk_body_impl(std::uint64_t, Text body, Error& error) override {
    return on_body_impl(body, error);
  }
  void on_response_impl(int, Text, int, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Error&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}

  Request& request_;
  bool is_head_ = false;
  bool is_http_1_1_ = false;
};

}  // namespace allot::http
