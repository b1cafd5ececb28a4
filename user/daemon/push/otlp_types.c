#include "daemon/push/otlp_types.h"

#include "otlp.pb-c.h"
#include "profile/sample_type.h"

static bool has_sample_type(const Otlp__Profile *profile, const Otlp__Dictionary *dictionary,
			    const char *name)
{
	return strcmp(dictionary->string_table[profile->sample_type->type_strindex], name) == 0;
}

static Otlp__Profile **find_profile(const Otlp__ScopeProfiles *scope,
				    const Otlp__Dictionary *dictionary, const char *sample_type)
{
	for (size_t i = 0; i < scope->n_profiles; i++)
		if (has_sample_type(scope->profiles[i], dictionary, sample_type))
			return &scope->profiles[i];
	return nullptr;
}

static uint64_t sum_values(const Otlp__Profile *profile)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < profile->n_samples; i++)
		sum += profile->samples[i]->values[0];
	return sum;
}

/* Replaces the "cpu" profile with a mean period in "samples", which preserves the total time. */
static void merge_cpu_profiles(Otlp__ScopeProfiles *scope, const Otlp__Dictionary *dictionary)
{
	Otlp__Profile **counts = find_profile(scope, dictionary, "samples");
	Otlp__Profile **times = find_profile(scope, dictionary, CPU_TYPE_NAME);

	if (!counts || !times)
		return;
	(*counts)->period = (int64_t)(sum_values(*times) / MAX(sum_values(*counts), 1));
	protobuf_c_message_free_unpacked(&(*times)->base, nullptr);
	*times = scope->profiles[--scope->n_profiles];
}

static void set_period(Otlp__Profile *profile, const Otlp__Dictionary *dictionary)
{
	if (has_sample_type(profile, dictionary, OFF_CPU_TYPE_NAME))
		return;
	if (!profile->period_type) {
		profile->period_type = NEW(Otlp__ValueType);
		*profile->period_type = *profile->sample_type;
	}
	profile->period = profile->period ?: 1;
}

struct error *otlp_adjust_types(struct buffer *request)
{
	Otlp__Request *message = (Otlp__Request *)protobuf_c_message_unpack(
		&otlp__request__descriptor, nullptr, request->size, (uint8_t *)request->data);

	if (!message)
		return error_create(EINVAL, "cannot decode an OTLP request of %zu bytes",
				    request->size);
	for (size_t i = 0; i < message->n_resource_profiles; i++) {
		Otlp__ScopeProfiles *scope = message->resource_profiles[i]->scope_profiles[0];

		merge_cpu_profiles(scope, message->dictionary);
		for (size_t j = 0; j < scope->n_profiles; j++)
			set_period(scope->profiles[j], message->dictionary);
	}
	request->size = 0;
	protobuf_c_message_pack(
		&message->base,
		buffer_extend(request, protobuf_c_message_get_packed_size(&message->base)));
	protobuf_c_message_free_unpacked(&message->base, nullptr);
	return nullptr;
}
