//! Programs that fetch addresses.

use crate::shell::arguments::Arguments;
use crate::shell::{Access, Meaning, Risk, Role, Word};

const CURL: &str = "-o> --output> -D> --dump-header> -c> --cookie-jar> -T<! --upload-file<! -K<! --config<! -X= \
                    --request= -H= --header= -d= --data= --data-raw= --data-binary= --data-urlencode= --json= -F= --form= \
                    -u= --user= -A= --user-agent= -e= --referer= -b= --cookie= -m= --max-time= --connect-timeout= -w= \
                    --write-out= --retry= --retry-delay= -x= --proxy= --url= -r= --range= --cacert< --resolve= -C= \
                    --max-redirs= --output-dir=! --unix-socket=! --noproxy= --proto=";
const CURL_BODY: &str = "-d --data --data-raw --data-binary --data-urlencode --json -F --form";

/// The address without its scheme, and without the password or the query, which may hold a key.
fn address(word: &Word) -> Word {
    let rest = word.text.split_once("://").map_or(word.text.as_str(), |split| split.1);
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let host_end = rest.find('/').unwrap_or(rest.len());
    word.with_text(rest[rest[..host_end].rfind('@').map_or(0, |at| at + 1)..].trim_end_matches('/'))
}

fn request(method: &str, addresses: &[Word], meaning: &mut Meaning) {
    let shown: Vec<_> = addresses.iter().map(address).collect();
    let phrase = match method.to_ascii_uppercase().as_str() {
        "GET" => "fetch {}",
        "HEAD" => "fetch the headers of {}",
        "POST" => "send a POST request to {}",
        "PUT" => "send a PUT request to {}",
        "PATCH" => "send a PATCH request to {}",
        "DELETE" => "send a DELETE request to {}",
        _ => "send a request to {}",
    };
    meaning.say(Role::Effect, phrase, &shown);
    meaning.risks.push(if phrase.starts_with("fetch") { Risk::Network } else { Risk::Publish });
    meaning.addresses.extend(addresses.iter().filter(|word| !word.text.starts_with("file:")).cloned());
    // A rule for the program would cover every host and method.
    meaning.rule = None;
    for word in addresses {
        meaning.touch(Access::Read, &word.text.strip_prefix("file://").map(|path| word.with_text(path)));
    }
}

fn save_under_own_name(addresses: &[Word], meaning: &mut Meaning) {
    let name = |word: &Word| word.with_text(address(word).text.rsplit_once('/').map_or("index.html", |split| split.1));
    let names: Vec<_> = addresses.iter().map(name).collect();
    meaning.touch(Access::Write, &names);
    meaning.say(Role::Effect, "write {}", &names);
}

pub fn curl(words: &[Word], meaning: &mut Meaning) {
    let arguments = Arguments::parse(words, CURL);
    let addresses: Vec<_> = arguments.operands.iter().chain(arguments.values("--url")).cloned().collect();
    let implied = match () {
        () if arguments.has("-T --upload-file") => "PUT",
        () if arguments.has(CURL_BODY) && !arguments.has("-G --get") => "POST",
        () if arguments.has("-I --head") => "HEAD",
        () => "GET",
    };
    request(arguments.value("-X --request").unwrap_or(implied), &addresses, meaning);
    meaning.heed(&arguments);
    for body in arguments.values(CURL_BODY).into_iter().chain(arguments.values("-H --header")) {
        let file = body.text.strip_prefix('@').or_else(|| Some(body.text.split_once("=@")?.1));
        meaning.touch(Access::Read, &file.map(|path| body.with_text(path)));
    }
    meaning.touch(Access::Mention, words.iter().filter(|word| word.text.contains('$')));
    if arguments.has("-O --remote-name") {
        save_under_own_name(&addresses, meaning);
    }
}

pub fn wget(words: &[Word], meaning: &mut Meaning) {
    const OPTIONS: &str = "-O> --output-document> -o> -P=! --directory-prefix=! -i<! --post-file<! --post-data= -T= -t= \
                           --timeout= --tries= --header= -U= --user-agent= --method= -e=! -r! --recursive!";
    let arguments = Arguments::parse(words, OPTIONS);
    let implied = if arguments.has("--post-data --post-file") { "POST" } else { "GET" };
    request(arguments.value("--method").unwrap_or(implied), &arguments.operands, meaning);
    meaning.heed(&arguments);
    if !arguments.has("-O --output-document --spider") {
        save_under_own_name(&arguments.operands, meaning);
    }
}
