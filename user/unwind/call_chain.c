#include "unwind/call_chain.h"

#include "unwind/site_rule.h"

/* Returns true unless `rule` shows that the frame pointer is still the caller's, or other data. */
static bool may_have_frame_record(const struct walk *walk, const struct site *site,
				  const struct rule *rule)
{
	if (!rule || rule->saves.kind > RULE_PACKED || rule->cfa_register == walk->arch->fp)
		return true;
	/* The rules of arm64 and of runtimes use sp even in a frame that has a record. */
	return rule->saves.fp_offset &&
	       (arch_has_link_register(walk->arch) || site->region.unwinder);
}

static bool append_frame(struct walk *walk, uint64_t address, enum site_kind kind,
			 struct site *site, struct unwound_frame *out)
{
	if (!walk_locate(walk, address, kind, site))
		return false;
	*out = (struct unwound_frame){site->pc - site->region.bias - site_get_pc_adjustment(kind),
				      site->region.owner};
	return true;
}

enum stack_status call_chain_resolve(struct walk *walk, struct unwound_frame *frames, size_t *count)
{
	const struct unwind_input *input = walk->input;
	const struct arch *arch = walk->arch;
	const uint64_t *addresses = input->call_chain.bytes;
	size_t length = MIN(input->call_chain.size / sizeof(*addresses), MAX_UNWOUND_FRAMES / 2);
	bool skips_caller = false;
	struct site site;

	*count = 0;
	for (size_t i = 0; i < length; i++) {
		if (!append_frame(walk, addresses[i], i ? SITE_RETURN : SITE_INTERRUPTED, &site,
				  &frames[*count + skips_caller])) {
			if (!i && addresses[0])
				frames[(*count)++] = (struct unwound_frame){addresses[0]};
			return STACK_NO_MAPPING;
		}
		if (skips_caller)
			frames[(*count)++] = (struct unwound_frame){};
		++*count;

		const struct rule *rule = site.region.table ? site_rule_get(walk, &site) : nullptr;

		if (rule && rule->saves.kind == RULE_ROOT)
			return STACK_COMPLETE;
		skips_caller = !may_have_frame_record(walk, &site, rule);
		/* A leaf that has saved nothing has its caller in the link register. */
		if (!i && rule && skips_caller && arch_has_link_register(arch) &&
		    !rule->saves.return_offset &&
		    append_frame(walk, input->registers[arch->return_register], SITE_RETURN, &site,
				 &frames[*count])) {
			++*count;
			skips_caller = false;
		}
	}
	return STACK_NO_UNWIND_INFO;
}
