#include "daemon/push/http.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>

#include "base/clock.h"

#define LIBRARY "libcurl-gnutls.so.4"

#define FOR_EACH_FUNCTION(action)                                                       \
	action(easy_init) action(easy_cleanup) action(easy_setopt) action(easy_perform) \
		action(easy_getinfo) action(easy_strerror) action(slist_append)         \
			action(slist_free_all) action(url) action(url_set) action(url_cleanup)
#define DECLARE_FUNCTION(name) typeof(curl_##name) *name;
#define RESOLVE_FUNCTION(name) &&(http->name = dlsym(library, "curl_" #name))

enum { CONNECT_TIMEOUT_SECONDS = 10, REQUEST_TIMEOUT_SECONDS = 120, MAX_RESPONSE_SIZE = 64 << 10 };

struct http {
	FOR_EACH_FUNCTION(DECLARE_FUNCTION)
	CURL *handle;
	char error_message[CURL_ERROR_SIZE];
};

static size_t append_response(char *data, size_t item_size, size_t size, void *context)
{
	struct buffer *body = context;

	buffer_append(body, data, MIN(size, MAX_RESPONSE_SIZE - body->size));
	return size;
}

static int is_past_deadline(void *deadline_ns, curl_off_t to_receive, curl_off_t received,
			    curl_off_t to_send, curl_off_t sent)
{
	return clock_get_time_ns() >= *(const _Atomic uint64_t *)deadline_ns;
}

static void configure_handle(struct http *http, const struct http_options *options)
{
	CURL *handle = http->handle;

	http->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	http->easy_setopt(handle, CURLOPT_USERAGENT, "unspool/" UNSPOOL_VERSION);
	http->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECONDS);
	http->easy_setopt(handle, CURLOPT_TIMEOUT, (long)REQUEST_TIMEOUT_SECONDS);
	http->easy_setopt(handle, CURLOPT_ERRORBUFFER, http->error_message);
	http->easy_setopt(handle, CURLOPT_WRITEFUNCTION, append_response);
	http->easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_past_deadline);
	http->easy_setopt(handle, CURLOPT_XFERINFODATA, options->deadline_ns);
	http->easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
	if (options->ca_path) {
		http->easy_setopt(handle, CURLOPT_CAINFO, options->ca_path);
		http->easy_setopt(handle, CURLOPT_CAPATH, nullptr);
	}
}

struct error *http_create(const struct http_options *options, struct http **out)
{
	scoped(memory) struct http *http = NEW(struct http);
	void *library = dlopen(LIBRARY, RTLD_LAZY);

	if (options->ca_path && faccessat(AT_FDCWD, options->ca_path, R_OK, AT_EACCESS))
		return error_from_errno("cannot read %s", options->ca_path);
	if (!(library FOR_EACH_FUNCTION(RESOLVE_FUNCTION)))
		return error_create(ENOENT,
				    "cannot load " LIBRARY ": install the package libcurl3-gnutls");
	http->handle = http->easy_init();
	if (!http->handle)
		return error_create(EIO, "curl_easy_init failed");
	configure_handle(http, options);
	*out = TAKE(http);
	return nullptr;
}

void http_destroy(struct http *http)
{
	if (http)
		http->easy_cleanup(http->handle);
	free(http);
}

struct error *http_check_url(struct http *http, const char *url)
{
	if (strpbrk(url, "@?#"))
		return error_create(
			EINVAL,
			"expected a URL with no user, password or query, since other users can "
			"read it; pass credentials with --push-auth FILE");

	CURLU *parsed = http->url();
	bool is_valid = http->url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;

	http->url_cleanup(parsed);
	if (!is_valid || (strncasecmp(url, "http://", strlen("http://")) != 0 &&
			  strncasecmp(url, "https://", strlen("https://")) != 0))
		return error_create(EINVAL,
				    "expected an http or https URL, such as https://HOST:4040");
	return nullptr;
}

static struct curl_slist *add_header(struct http *http, struct curl_slist *list, const char *header)
{
	list = http->slist_append(list, header);
	if (!list)
		alloc_fail();
	return list;
}

struct error *http_post(struct http *http, const struct http_request *request,
			struct http_response *out)
{
	struct curl_slist *headers = add_header(http, nullptr, "Expect:");
	CURL *handle = http->handle;
	curl_off_t retry_after = 0;
	const char *content_type = nullptr;

	for (const char *const *header = request->headers; *header; header++)
		headers = add_header(http, headers, *header);
	vector_for_each(header, &request->credentials->headers)
		headers = add_header(http, headers, *header);
	http->easy_setopt(handle, CURLOPT_URL, request->url);
	http->easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
	http->easy_setopt(handle, CURLOPT_USERPWD, request->credentials->user_and_password);
	http->easy_setopt(handle, CURLOPT_POSTFIELDS, request->body->data);
	http->easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size);
	http->easy_setopt(handle, CURLOPT_WRITEDATA, &out->body);

	CURLcode code = http->easy_perform(handle);

	http->slist_free_all(headers);
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return error_create(ETIMEDOUT, "no response before the shutdown timeout");
	if (code != CURLE_OK)
		return error_create(EIO, "%s",
				    *http->error_message ? http->error_message :
							   http->easy_strerror(code));
	http->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &out->status);
	http->easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
	http->easy_getinfo(handle, CURLINFO_CONTENT_TYPE, &content_type);
	out->is_protobuf = content_type && strcasestr(content_type, "protobuf");
	out->retry_after_seconds = MAX(retry_after, 0);
	return nullptr;
}
