"""The schema of a model file. A class or field may be renamed in the code, but its stored name never changes."""

from collections.abc import Callable, Mapping
from typing import Any

from swarmcast.data import Cleaner, Clock, Layout, ReadOptions
from swarmcast.data.clean.faults import FaultLimits
from swarmcast.data.weather_forecasts import AccumulationWindow, WeatherFormat
from swarmcast.evaluation.reference import BacktestReference
from swarmcast.features.calendar import Cycle
from swarmcast.features.covariates import Covariate
from swarmcast.features.day_profiles import DayProfiles
from swarmcast.features.schedule import Schedule
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.standardizer import Standardizer
from swarmcast.features.weather.conversion import Conversion
from swarmcast.features.weather.lead_skill import LeadSkill
from swarmcast.features.weather.sun import Sun
from swarmcast.features.weather.variables import Variable, WeatherSpec
from swarmcast.features.yearly import YearlyAnomalies
from swarmcast.forecasting.aggregation import Total
from swarmcast.forecasting.arima import Arima
from swarmcast.forecasting.baseline import Baseline
from swarmcast.forecasting.bounds import Bounds
from swarmcast.forecasting.ensemble.members import Member
from swarmcast.forecasting.fleet import Fleet
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.input_validation.training_stats import TrainingStats, ValueRange
from swarmcast.forecasting.intervals.conformal import ConformalIntervals
from swarmcast.forecasting.intervals.distribution import QuantileDistribution
from swarmcast.forecasting.predictor import Predictor
from swarmcast.forecasting.preprocessor import ForecastSpec, Preprocessor
from swarmcast.forecasting.scaling import Scaling
from swarmcast.storage.metadata_codec import decode_metadata, decode_test_scores, encode_metadata, encode_test_scores

# The only classes that a file can name, with their fields: the stored name, or STORED=NAME where the code's differs.
# fmt: off
STORED_CLASSES: dict[str, tuple[type, str]] = {
    "Almanac": (YearlyAnomalies, "first_slot slot_seconds departures=slot_means"),
    "Anchor": (Baseline, "kind weights arima"),
    "Arima": (Arima, "constant weights"),
    "Bands": (ConformalIntervals, "quantiles step_sizes=step_mae scaling networks corrections "
        "guarded=surrounds_forecast centred=is_median skew=skew_fraction"),
    "Blueprint": (ForecastSpec, "plan=features gap horizon direct=direct_steps baseline loss emphasis "
        "order=arima_order columns components=pca_components linear=is_linear most_pairs=max_pairs"),
    "Bounds": (Bounds, "never_negative nights=is_zero_at_night capacity floor"),
    "Cleaner": (Cleaner, "limits directions=direction_columns fill_steps=max_fill_steps smooth=smoothing_steps "
        "smoothed=smoothed_columns unwrapped=unwrapped_column"),
    "Clock": (Clock, "origin step timed=has_timestamps zone on_wall=follows_local_time month_end=is_month_end "
        "first=first_step"),
    "Covariate": (Covariate, "name column known form code two_valued=is_binary usual=weekday_defaults "
        "detailed=has_lag_features delay unit=standardizer period stored=stored_day_range dates workdays=make_up_days "
        "proportional"),
    "Cycle": (Cycle, "steps daily"),
    "Experience": (TrainingStats, "ranges coverage=min_coverage longest_holds=max_run_lengths steady=reliable_columns "
        "history_needed=min_history_fractions unmeasured=unmeasured_hours"),
    "Fleet": (Fleet, "id_column forecasters template total"),
    "Forecaster": (Forecaster, "layout cleaner predictor bands=intervals bounds experience=stats "
        "bias_share=bias_fraction about=metadata short_history_weight"),
    "Framing": (Preprocessor, "anchor=baseline scaling offset=target_offset unit=target_scale names=feature_names"),
    "Launch": (BacktestReference, "baseline mae ratio spread=log_ratio_std period spacing=origin_spacing first_origin"),
    "Layout": (Layout, "clock options time_columns source_step end_stamps=has_end_labels date_order decimal "
        "codes=sentinels categories units start_stamps=has_start_labels real_values=rejected_sentinels deciles "
        "span=time_range reader_version hold_limits aggregates"),
    "Limits": (FaultLimits, "jump=spike_threshold zero_steps=max_zero_run frozen_steps=min_frozen_run "
        "moving=operating_range resting=steady_values lowest=lower_bound highest=upper_bound"),
    "Member": (Member, "name estimators weight most_pairs=max_pairs by_series"),
    "Norms": (DayProfiles, "day_shape likeness=day_type_similarity almanac=anomalies holiday_effects conversion"),
    "Plan": (FeatureSpec, "target unit=standardizer covariates kind window reach=max_lead cycle seasonal yearly "
        "recursive circular weather schedule soft_scaling identity=series_one_hot error_scale version"),
    "Predictor": (Predictor, "blueprint=spec norms=day_profiles framing=preprocessor members"),
    "Range": (ValueRange, "low high trending=has_trend faintest=min_weekly_peak flattest=min_cycle_range "
        "longest_lull=max_zero_run_length"),
    "ReadOptions": (ReadOptions, "time step aggregate timezone date_format missing not_missing sheet decimal stamps "
        "encoding delimiter"),
    "Scaling": (Scaling, "columns mean shift gain soft=is_standardized margin rotation"),
    "Conversion": (Conversion, "knots weights limits edges=bin_edges errors=error_quantiles ranges longest_lead "
        "dark=darkness_threshold lead_skill"),
    "LeadSkill": (LeadSkill, "leads skills run_interval climatology"),
    "Distribution": (QuantileDistribution, "quantiles stretches=level_scales typical_error=validation_mae"),
    "Schedule": (Schedule, "issue=cutoff_seconds starts=labels_interval_start end_stamps=labels_interval_end"),
    "Sun": (Sun, "latitude noon peak"),
    "Variable": (Variable, "name form columns standardizer hours=context_hours site"),
    "WeatherFormat": (WeatherFormat, "layout issued=issue_column lead=lead_column delay accumulated=reset_times "
        "directions=direction_columns flags=flag_columns lead_unit plain_zone=naive_zone windows "
        "sides=interval_labels target_side=target_interval_label sensor_id"),
    "Window": (AccumulationWindow, "is_mean period run_interval phase resolution"),
    "WeatherSpec": (WeatherSpec, "format variables sun"),
    "Total": (Total, "parts=series_ids stretches=offset_scales about=test_scores"),
    "Unit": (Standardizer, "centre=mean spread=std swing=seasonal_change"),
}
# fmt: on
TAGS = frozendict({stored_class: tag for tag, (stored_class, _) in STORED_CLASSES.items()})
# The encoder and decoder of each class's "about" field, which is stored as a plain dictionary.
METADATA_CODECS: frozendict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = frozendict(
    Forecaster=(encode_metadata, decode_metadata), Total=(encode_test_scores, decode_test_scores)
)


def _parse_field_names(declaration: str) -> frozendict[str, str]:
    """Return the name in the code of each stored name in `declaration`."""
    name_pairs = (item.split("=") for item in declaration.split())
    return frozendict({names[0]: names[-1] for names in name_pairs})


FIELDS = frozendict({tag: _parse_field_names(declaration) for tag, (_, declaration) in STORED_CLASSES.items()})


def get_stored_fields(component: Any) -> dict[str, Any]:
    """Return the fields of `component`, an instance of a class in the schema, by their stored names."""
    tag = TAGS[type(component)]
    fields = {stored_name: getattr(component, name) for stored_name, name in FIELDS[tag].items()}
    if tag in METADATA_CODECS:
        encode, _ = METADATA_CODECS[tag]
        fields["about"] = encode(fields["about"])
    return fields


def build_from_stored_fields(tag: str, fields: Mapping[str, Any]) -> Any:
    """Return an instance of the class `tag` from `fields`, keyed by stored name. An absent field gets its default."""
    if tag in METADATA_CODECS and "about" in fields:
        _, decode = METADATA_CODECS[tag]
        fields = {**fields, "about": decode(fields["about"])}
    stored_class, _ = STORED_CLASSES[tag]
    return stored_class(**{FIELDS[tag][stored_name]: value for stored_name, value in fields.items()})
