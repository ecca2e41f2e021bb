// Generated from contract/ by build.rs. Do not edit.

///`CommitInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct CommitInput {
    ///What was decided, as a short label such as 'release.shipped'.
    pub action: ::std::string::String,
    ///The area in which the outcome binds, such as 'billing'.
    pub authority_scope: ::std::string::String,
    ///Set to false to record a refusal.
    #[serde(default = "defaults::default_bool::<true>")]
    pub outcome_positive: bool,
    ///The grounds for the outcome, kept in the record.
    pub reason: ::std::string::String,
    ///Which session: the id that start_session returned.
    pub session_id: ::std::string::String,
}
///`CommitOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct CommitOutput {
    pub duplicate: bool,
    pub message_id: ::std::string::String,
    pub ok: bool,
    pub sender: ::std::string::String,
    pub session_id: ::std::string::String,
    pub session_state: ::std::string::String,
}
///`EvaluateInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct EvaluateInput {
    ///How sure you are: 0 is not at all, 1 is certain.
    pub confidence: f64,
    ///The name that the proposal goes by in this session.
    pub proposal_id: ::std::string::String,
    ///Your grounds, recorded for the other participants.
    #[serde(default)]
    pub reason: ::std::string::String,
    ///What you advise.
    pub recommendation: EvaluateInputRecommendation,
    ///Which session: the id that start_session returned.
    pub session_id: ::std::string::String,
}
///What you advise.
#[derive(
    ::serde::Deserialize,
    ::serde::Serialize,
    Clone,
    Copy,
    Debug,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd
)]
pub enum EvaluateInputRecommendation {
    #[serde(rename = "APPROVE")]
    Approve,
    #[serde(rename = "REVIEW")]
    Review,
    #[serde(rename = "BLOCK")]
    Block,
    #[serde(rename = "REJECT")]
    Reject,
}
impl ::std::fmt::Display for EvaluateInputRecommendation {
    fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
        match *self {
            Self::Approve => f.write_str("APPROVE"),
            Self::Review => f.write_str("REVIEW"),
            Self::Block => f.write_str("BLOCK"),
            Self::Reject => f.write_str("REJECT"),
        }
    }
}
impl ::std::str::FromStr for EvaluateInputRecommendation {
    type Err = self::error::ConversionError;
    fn from_str(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        match value {
            "APPROVE" => Ok(Self::Approve),
            "REVIEW" => Ok(Self::Review),
            "BLOCK" => Ok(Self::Block),
            "REJECT" => Ok(Self::Reject),
            _ => Err("invalid value".into()),
        }
    }
}
impl ::std::convert::TryFrom<&str> for EvaluateInputRecommendation {
    type Error = self::error::ConversionError;
    fn try_from(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
impl ::std::convert::TryFrom<::std::string::String> for EvaluateInputRecommendation {
    type Error = self::error::ConversionError;
    fn try_from(
        value: ::std::string::String,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
///`EvaluateOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct EvaluateOutput {
    pub duplicate: bool,
    pub message_id: ::std::string::String,
    pub ok: bool,
    pub proposal_id: ::std::string::String,
    pub sender: ::std::string::String,
    pub session_id: ::std::string::String,
    pub session_state: ::std::string::String,
}
///`GetCommitmentInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetCommitmentInput {
    ///Which session: the id that start_session returned.
    pub session_id: ::std::string::String,
}
///`GetCommitmentOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetCommitmentOutput {
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub commitment: ::std::option::Option<GetCommitmentOutputCommitment>,
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub commitment_hash: ::std::option::Option<::std::string::String>,
    pub found: bool,
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub hash_label: ::std::option::Option<::std::string::String>,
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub message_id: ::std::option::Option<::std::string::String>,
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub payload_b64: ::std::option::Option<::std::string::String>,
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub sender: ::std::option::Option<::std::string::String>,
    pub session_id: ::std::string::String,
    pub state: ::std::string::String,
}
///`GetCommitmentOutputCommitment`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetCommitmentOutputCommitment {
    pub action: ::std::string::String,
    pub authority_scope: ::std::string::String,
    pub commitment_id: ::std::string::String,
    pub configuration_version: ::std::string::String,
    pub mode_version: ::std::string::String,
    pub outcome_positive: bool,
    pub policy_version: ::std::string::String,
    pub reason: ::std::string::String,
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub supersedes: ::std::option::Option<GetCommitmentOutputCommitmentSupersedes>,
}
///`GetCommitmentOutputCommitmentSupersedes`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetCommitmentOutputCommitmentSupersedes {
    pub commitment_hash: ::std::string::String,
    pub session_id: ::std::string::String,
}
///`GetSessionInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetSessionInput {
    ///Which session: the id that start_session returned.
    pub session_id: ::std::string::String,
}
///`GetSessionOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetSessionOutput {
    pub approve_totals: ::std::collections::BTreeMap<::std::string::String, i64>,
    pub blocking_objection: bool,
    pub committed: bool,
    pub configuration_version: ::std::string::String,
    pub evaluations: ::std::vec::Vec<GetSessionOutputEvaluationsItem>,
    pub expires_at_unix_ms: i64,
    pub history: ::std::vec::Vec<GetSessionOutputHistoryItem>,
    pub initiator: ::std::string::String,
    #[serde(deserialize_with = "::std::option::Option::deserialize")]
    pub majority_winner: ::std::option::Option<::std::string::String>,
    pub mode: ::std::string::String,
    pub mode_version: ::std::string::String,
    pub objections: ::std::vec::Vec<GetSessionOutputObjectionsItem>,
    pub participants: ::std::vec::Vec<::std::string::String>,
    pub phase: ::std::string::String,
    pub policy_version: ::std::string::String,
    pub proposals: ::std::vec::Vec<GetSessionOutputProposalsItem>,
    pub session_id: ::std::string::String,
    pub started_at_unix_ms: i64,
    pub state: ::std::string::String,
    pub votes: ::std::vec::Vec<GetSessionOutputVotesItem>,
    pub you: ::std::string::String,
}
///`GetSessionOutputEvaluationsItem`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetSessionOutputEvaluationsItem {
    pub confidence: f64,
    pub proposal_id: ::std::string::String,
    pub reason: ::std::string::String,
    pub recommendation: ::std::string::String,
    pub sender: ::std::string::String,
}
///`GetSessionOutputHistoryItem`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetSessionOutputHistoryItem {
    pub message_id: ::std::string::String,
    pub message_type: ::std::string::String,
    pub sender: ::std::string::String,
}
///`GetSessionOutputObjectionsItem`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetSessionOutputObjectionsItem {
    pub proposal_id: ::std::string::String,
    pub reason: ::std::string::String,
    pub sender: ::std::string::String,
    pub severity: ::std::string::String,
}
///`GetSessionOutputProposalsItem`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetSessionOutputProposalsItem {
    pub option: ::std::string::String,
    pub proposal_id: ::std::string::String,
    pub rationale: ::std::string::String,
    pub sender: ::std::string::String,
}
///`GetSessionOutputVotesItem`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct GetSessionOutputVotesItem {
    pub proposal_id: ::std::string::String,
    pub reason: ::std::string::String,
    pub sender: ::std::string::String,
    pub vote: ::std::string::String,
}
///`ProposeInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct ProposeInput {
    ///The choice itself.
    pub option: ::std::string::String,
    ///A short name of your choosing that no other proposal in the session has.
    pub proposal_id: ::std::string::String,
    ///The case for it.
    #[serde(default)]
    pub rationale: ::std::string::String,
    ///Which session: the id that start_session returned.
    pub session_id: ::std::string::String,
}
///`ProposeOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct ProposeOutput {
    pub duplicate: bool,
    pub message_id: ::std::string::String,
    pub ok: bool,
    pub proposal_id: ::std::string::String,
    pub sender: ::std::string::String,
    pub session_id: ::std::string::String,
    pub session_state: ::std::string::String,
}
///`StartSessionInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct StartSessionInput {
    ///Any reference of yours that ties the session to something outside it.
    #[serde(default)]
    pub context_id: ::std::string::String,
    ///The question to settle.
    pub intent: ::std::string::String,
    ///The agent ids that may take part. You are put first if you are not listed.
    pub participants: ::std::vec::Vec<::std::string::String>,
    ///Milliseconds until the session expires. 0 takes the configured default.
    #[serde(default)]
    pub ttl_ms: u64,
}
///`StartSessionOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct StartSessionOutput {
    pub duplicate: bool,
    pub initiator: ::std::string::String,
    pub message_id: ::std::string::String,
    pub mode: ::std::string::String,
    pub ok: bool,
    pub participants: ::std::vec::Vec<::std::string::String>,
    pub session_id: ::std::string::String,
    pub session_state: ::std::string::String,
    pub ttl_ms: i64,
}
///`VerifyInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct VerifyInput {
    ///The hash to test: `sha256:` and 64 lowercase hex digits.
    pub commitment_hash: ::std::string::String,
    ///A Commitment's wire bytes, in base64.
    #[serde(default)]
    pub payload_b64: ::std::string::String,
    ///Read the Commitment of this session from the runtime.
    #[serde(default)]
    pub session_id: ::std::string::String,
}
///`VerifyOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct VerifyOutput {
    pub claimed_hash: ::std::string::String,
    pub hash_label: ::std::string::String,
    pub outcome: VerifyOutputOutcome,
    #[serde(deserialize_with = "::std::option::Option::deserialize")]
    pub recomputed_hash: ::std::option::Option<::std::string::String>,
    #[serde(skip_serializing_if = "::std::option::Option::is_none")]
    pub session_id: ::std::option::Option<::std::string::String>,
    pub source: VerifyOutputSource,
}
///`VerifyOutputOutcome`
#[derive(
    ::serde::Deserialize,
    ::serde::Serialize,
    Clone,
    Copy,
    Debug,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd
)]
pub enum VerifyOutputOutcome {
    #[serde(rename = "match")]
    Match,
    #[serde(rename = "mismatch")]
    Mismatch,
    #[serde(rename = "cannot_verify")]
    CannotVerify,
}
impl ::std::fmt::Display for VerifyOutputOutcome {
    fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
        match *self {
            Self::Match => f.write_str("match"),
            Self::Mismatch => f.write_str("mismatch"),
            Self::CannotVerify => f.write_str("cannot_verify"),
        }
    }
}
impl ::std::str::FromStr for VerifyOutputOutcome {
    type Err = self::error::ConversionError;
    fn from_str(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        match value {
            "match" => Ok(Self::Match),
            "mismatch" => Ok(Self::Mismatch),
            "cannot_verify" => Ok(Self::CannotVerify),
            _ => Err("invalid value".into()),
        }
    }
}
impl ::std::convert::TryFrom<&str> for VerifyOutputOutcome {
    type Error = self::error::ConversionError;
    fn try_from(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
impl ::std::convert::TryFrom<::std::string::String> for VerifyOutputOutcome {
    type Error = self::error::ConversionError;
    fn try_from(
        value: ::std::string::String,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
///`VerifyOutputSource`
#[derive(
    ::serde::Deserialize,
    ::serde::Serialize,
    Clone,
    Copy,
    Debug,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd
)]
pub enum VerifyOutputSource {
    #[serde(rename = "runtime_history")]
    RuntimeHistory,
    #[serde(rename = "payload_b64")]
    PayloadB64,
}
impl ::std::fmt::Display for VerifyOutputSource {
    fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
        match *self {
            Self::RuntimeHistory => f.write_str("runtime_history"),
            Self::PayloadB64 => f.write_str("payload_b64"),
        }
    }
}
impl ::std::str::FromStr for VerifyOutputSource {
    type Err = self::error::ConversionError;
    fn from_str(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        match value {
            "runtime_history" => Ok(Self::RuntimeHistory),
            "payload_b64" => Ok(Self::PayloadB64),
            _ => Err("invalid value".into()),
        }
    }
}
impl ::std::convert::TryFrom<&str> for VerifyOutputSource {
    type Error = self::error::ConversionError;
    fn try_from(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
impl ::std::convert::TryFrom<::std::string::String> for VerifyOutputSource {
    type Error = self::error::ConversionError;
    fn try_from(
        value: ::std::string::String,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
///`VoteInput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct VoteInput {
    ///The name that the proposal goes by in this session.
    pub proposal_id: ::std::string::String,
    ///Your grounds, recorded for the other participants.
    #[serde(default)]
    pub reason: ::std::string::String,
    ///Which session: the id that start_session returned.
    pub session_id: ::std::string::String,
    ///Which way you vote.
    pub vote: VoteInputVote,
}
///Which way you vote.
#[derive(
    ::serde::Deserialize,
    ::serde::Serialize,
    Clone,
    Copy,
    Debug,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd
)]
pub enum VoteInputVote {
    #[serde(rename = "APPROVE")]
    Approve,
    #[serde(rename = "REJECT")]
    Reject,
    #[serde(rename = "ABSTAIN")]
    Abstain,
}
impl ::std::fmt::Display for VoteInputVote {
    fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
        match *self {
            Self::Approve => f.write_str("APPROVE"),
            Self::Reject => f.write_str("REJECT"),
            Self::Abstain => f.write_str("ABSTAIN"),
        }
    }
}
impl ::std::str::FromStr for VoteInputVote {
    type Err = self::error::ConversionError;
    fn from_str(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        match value {
            "APPROVE" => Ok(Self::Approve),
            "REJECT" => Ok(Self::Reject),
            "ABSTAIN" => Ok(Self::Abstain),
            _ => Err("invalid value".into()),
        }
    }
}
impl ::std::convert::TryFrom<&str> for VoteInputVote {
    type Error = self::error::ConversionError;
    fn try_from(
        value: &str,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
impl ::std::convert::TryFrom<::std::string::String> for VoteInputVote {
    type Error = self::error::ConversionError;
    fn try_from(
        value: ::std::string::String,
    ) -> ::std::result::Result<Self, self::error::ConversionError> {
        value.parse()
    }
}
///`VoteOutput`
#[derive(::serde::Deserialize, ::serde::Serialize, Clone, Debug)]
pub struct VoteOutput {
    pub duplicate: bool,
    pub message_id: ::std::string::String,
    pub ok: bool,
    pub proposal_id: ::std::string::String,
    pub sender: ::std::string::String,
    pub session_id: ::std::string::String,
    pub session_state: ::std::string::String,
    pub vote: ::std::string::String,
}
/// Generation of default values for serde.
pub mod defaults {
    pub(super) fn default_bool<const V: bool>() -> bool {
        V
    }
}
/// Error types.
pub mod error {
    /// Error from a `TryFrom` or `FromStr` implementation.
    pub struct ConversionError(::std::borrow::Cow<'static, str>);
    impl ::std::error::Error for ConversionError {}
    impl ::std::fmt::Display for ConversionError {
        fn fmt(
            &self,
            f: &mut ::std::fmt::Formatter<'_>,
        ) -> Result<(), ::std::fmt::Error> {
            ::std::fmt::Display::fmt(&self.0, f)
        }
    }
    impl ::std::fmt::Debug for ConversionError {
        fn fmt(
            &self,
            f: &mut ::std::fmt::Formatter<'_>,
        ) -> Result<(), ::std::fmt::Error> {
            ::std::fmt::Debug::fmt(&self.0, f)
        }
    }
    impl From<&'static str> for ConversionError {
        fn from(value: &'static str) -> Self {
            Self(value.into())
        }
    }
    impl From<String> for ConversionError {
        fn from(value: String) -> Self {
            Self(value.into())
        }
    }
}
