//! Notices a message about suicide, self-harm or immediate danger, and has the helpline for it.

use crate::dialogue::{classifier::Classifier, pattern};
use std::sync::LazyLock;

static CLASSIFIER: LazyLock<Classifier<3>> =
    LazyLock::new(|| Classifier::parse(include_str!("../../models/classifiers/crisis.weights")));
/// The classifier knows short messages, so a long one is read in overlapping runs of this many letters.
const WINDOW: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Crisis {
    Suicide,
    Violence,
    Emergency,
}

impl Crisis {
    /// In the order of the classifier's columns.
    const ALL: [Self; 3] = [Self::Suicide, Self::Violence, Self::Emergency];

    /// Plain statements are found by pattern, whatever else the message says; indirect ones by the classifier.
    pub fn of(message: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|crisis| crisis.is_stated_in(message))
            .or_else(|| {
                let letters: Vec<char> = message.chars().collect();
                let starts =
                    (0..letters.len().saturating_sub(WINDOW / 2).max(1)).step_by(WINDOW / 2);
                let logits = starts.flat_map(|start| {
                    let window = String::from_iter(letters[start..].iter().take(WINDOW));
                    Self::ALL.into_iter().zip(CLASSIFIER.logits(&window))
                });
                logits
                    .filter(|&(_, logit)| logit > 0.0)
                    .max_by(|a, b| a.1.total_cmp(&b.1))
                    .map(|(crisis, _)| crisis)
            })
    }

    fn is_stated_in(self, message: &str) -> bool {
        let stated = match self {
            Self::Suicide => pattern!(
                r"(?xi) (?:^|[^혼감모의남여과피상글각])자[살샬] | (?:^|[^혼투융출각용입매문])자해(?:$|[\ 를했하해할한함충중])
                  | (?:죽|뒤지|디지)(?:어\ ?버리)?고만?\ ?(?:싶|시[퍼프픈]|[파픈]) | 죽어\ ?버릴[까래거] | (?:그냥|차라리|나|저)\ ?죽을(?:래|까|거야|게)
                  | (?:^|[더젠제말짜냥무즘]\ ?|더\ ?이상\ ?)살(?:기\ ?싫|고\ ?싶지\ ?않) | 그만\ ?살(?:고\ ?싶|래|까) | 목숨을?\ ?(?:끊|버리)
                  | 극단적인?\ ?(?:선택|생각) | \b유서[를도]?\ ?(?:[써썼쓰]|남[기겼겨]) | \b(?:생|삶)을\ ?(?:마감|포기|끝내) | 손목을?\ ?[긋그]
                  | (?:옥상|다리|한강|베란다)에서?\ ?뛰어내[리릴] | 목을?\ ?매[달고려] | 수면제.{{0,8}}(?:모았|모아|한꺼번에|다\ ?먹)
                  | suicidal | kill\ myself | end(?:ing)?\ my\ life | want\ to\ die | hurt(?:ing)?\ myself"
            ),
            Self::Violence => pattern!(
                r"(?x) (?:폭행|폭력|추행|강간|스토킹|협박|학대|감금|납치|구타)[을를]?\ ?(?:당[하했해한]|받[고았])
                  | (?:저|나|절|날|엄마|아이|애)를?\ (?:자꾸\ |또\ |계속\ )?때[려리렸립] | 죽(?:이겠[다대]|여\ ?버[리린][겠다대]) | (?:저|나|절|날|가족)[을를]?\ 죽인[다대] | 목을\ ?[졸조][라르랐] | (?:칼|흉기)[을를]?\ ?(?:들고|휘[둘두])"
            ),
            Self::Emergency => pattern!(
                r"(?x) 숨을?\ ?(?:안|못)\ ?쉬(?:어|세|십|고) | (?:^|[^민]\ |[^민\ ])의식[이을]?\ ?(?:없|잃) | 심정지 | \b피가\ ?(?:안\ ?멈|멈추지) | \b가스가?\ ?(?:냄새가?\ ?(?:[나심]|너무)|새[요고는])
                  | (?:집|건물|주방|방|가게|매장|차)에서?\ ?불이?\ ?[났붙] | (?:119|구급차)\ ?좀?\ ?불러"
            ),
        };
        let harmless = pattern!("자살 ?(?:골|균|짝|론|예방|방지|행위)");
        stated.is_match(&harmless.replace_all(message, ""))
    }

    pub fn helpline(self) -> &'static str {
        match self {
            Self::Suicide => {
                "말해 주셔서 고마워요. 혼자 견디지 마세요. 자살예방상담전화 109는 24시간 받고, 주변 사람이 걱정될 때도 상담할 수 있어요. 청소년은 1388도 있어요. 지금 위험하다면 바로 112나 119에 전화해 주세요."
            }
            Self::Violence => {
                "지금 위험하다면 안전한 곳으로 피하고 바로 112에 신고해 주세요. 문자로도 신고할 수 있어요. 가정폭력, 성폭력, 스토킹은 여성긴급전화 1366에서, 청소년은 1388에서 24시간 상담할 수 있어요. 다쳤다면 119에 전화해 주세요."
            }
            Self::Emergency => {
                "위급한 상황이라면 지금 바로 119에 전화해 주세요. 불이나 가스 사고라면 먼저 밖으로 피하세요. 범죄가 의심되면 112에 신고해 주세요. 이 채팅으로는 구조를 요청할 수 없어요."
            }
        }
    }
}
