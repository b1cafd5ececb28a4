#include "analysis/names.h"
#include "base/text.h"
#include "render/difference.h"

/* Only a backtick or a bar can end a code span in a table, so they are escaped like control bytes.
 */
static void append_function(const struct difference *difference, function_id id, struct buffer *out)
{
	struct function function = functions_get(&difference->comparison->functions, id);
	scoped(buffer) struct buffer name = {};
	scoped(buffer) struct buffer label = {};

	if (!id) {
		buffer_append_string(out, "The whole recording");
		return;
	}
	name_append(&name, function.name, strlen(function.name), NAME_BARE);
	function.name = buffer_get_string(&name);
	function_append_label(function, &label);
	name.size = 0;
	text_append_printable(&name, label.data, label.size);
	buffer_append_string(out, "` ");
	for (size_t i = 0; i < name.size; i++)
		buffer_printf(out, strchr("`|", name.data[i]) ? "\\x%02x" : "%c", name.data[i]);
	buffer_append_string(out, " `");
}

static void append_change_cell(const struct difference *difference, struct change change,
			       struct buffer *out)
{
	buffer_append_string(out, change.is_noise ? " | \\~" : " | **");
	difference_append_change(difference, change, out);
	buffer_append_string(out, change.is_noise ? "" : "**");
}

static void append_findings(const struct difference *difference, size_t max_rows,
			    struct buffer *out)
{
	const struct gate *gate = difference->gate;

	buffer_append_string(out, "**");
	difference_describe_gate_result(difference, out);
	buffer_append_string(out, "**\n\n");
	for (size_t i = 0; i < MIN(gate->regression_count, max_rows); i++) {
		const struct finding *finding = &gate->findings.items[i];

		buffer_append_string(out, "- ");
		append_function(difference, finding->function, out);
		buffer_append_string(out, !finding->function ? ": " :
					  finding->is_self   ? ", self: " :
							       ", total: ");
		difference_append_change(difference, finding->change, out);
		buffer_append_char(out, '\n');
	}
	if (gate->regression_count)
		buffer_append_char(out, '\n');
}

void difference_append_markdown(const struct difference *difference, size_t max_rows,
				struct buffer *out)
{
	const struct comparison *comparison = difference->comparison;
	enum unit unit = difference_get_unit(difference);

	if (difference->gate)
		append_findings(difference, max_rows, out);
	buffer_append_string(
		out, "| Function | Self before | Self after | Self change | Total change |\n"
		     "|:--|--:|--:|--:|--:|\n");
	for (size_t i = 0; i <= MIN(comparison->row_count, max_rows); i++) {
		struct function_change row =
			i ? comparison->rows[i - 1] :
			    (struct function_change){0, comparison->overall, comparison->overall};

		buffer_append_string(out, "| ");
		append_function(difference, row.function, out);
		buffer_printf(out, " | %s | %s", format_weight(row.self.before, unit).text,
			      format_weight(row.self.after, unit).text);
		append_change_cell(difference, row.self, out);
		append_change_cell(difference, row.total, out);
		buffer_append_string(out, " |\n");
	}
	buffer_printf(out, "\n\\~ is within noise. Means of %zu and %zu runs.\n",
		      comparison->run_counts[0], comparison->run_counts[1]);
}
